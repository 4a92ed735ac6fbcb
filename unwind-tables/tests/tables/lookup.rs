//! A lookup gives what a linear search of the rows gives.

use cairn_unwind_tables::{FileAddress, Kind, Row, Rule, Table, shard};
use proptest::{prelude::*, test_runner::RngSeed};

fn rows(start: u64, steps: impl IntoIterator<Item = (u64, i32)>) -> (Vec<Row>, FileAddress) {
    let mut address = start;
    let rows = steps.into_iter().map(|(length, offset)| {
        address += length;
        Row { address: FileAddress(address - length), rule: Rule::new(Kind::Rsp, 0, offset, -16) }
    });
    (rows.collect(), FileAddress(address))
}

/// Checks every address, with one cursor that moves along the rows.
fn check(rows: &[Row], end: FileAddress) -> Table {
    let table = Table::from_rows(rows, end).unwrap();
    let mut current = 0;
    for address in (rows[0].address.0..end.0).map(FileAddress) {
        current += usize::from(rows.get(current + 1).is_some_and(|next| next.address == address));
        assert_eq!(table.rule_at(address), Some(rows[current].rule), "{address:x?}");
    }
    assert_eq!(table.rule_at(FileAddress(rows[0].address.0 - 1)), None);
    assert_eq!(table.rule_at(end), None);
    assert!(table.shards().iter().all(|shard| shard.bytes.len() <= shard::MAX_BYTES));

    let mut merged = rows.to_vec();
    merged.dedup_by_key(|row| row.rule);
    assert!(table.rows().eq(merged.iter().copied()));
    assert_eq!(table.row_count(), merged.len() as u64);
    table
}

/// Runs of rows that are one byte apart, a few bytes, about a block, or many blocks.
fn runs() -> impl Strategy<Value = Vec<(u64, i32)>> {
    let lengths = prop_oneof![Just(1..2u64), Just(1..12), Just(254..259), Just(1..2000)];
    let run = lengths.prop_flat_map(|lengths| {
        let most = (3000 / lengths.end).min(600) as usize;
        prop::collection::vec((lengths, 1..40), 1..=most)
    });
    prop::collection::vec(run, 1..8).prop_map(|runs| runs.concat())
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(cases)
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn across_block_edges(start in 1..1000u64, steps in runs()) {
        let (rows, end) = rows(start, steps);
        check(&rows, end);
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn across_shard_edges(start in 1..1000u64, steps in runs()) {
        let dense = (0..300_000).map(|row| (1, row % 7 + 1));
        let (rows, end) = rows(start, dense.chain(steps.into_iter().cycle().take(100_000)));
        prop_assert!(check(&rows, end).shards().len() > 1);
    }
}

#[test]
fn more_distinct_rules_than_an_index_can_count_take_several_shards() {
    let (rows, end) = rows(4096, (1..200_000).map(|offset| (2, offset)));
    assert!(check(&rows, end).shards().len() > 3);
}

#[test]
fn a_rule_carries_over_into_shards_that_have_no_row() {
    let (rows, end) = rows(4096, [(1, 8), (200 << 20, 16), (1, 24)]);
    let table = Table::from_rows(&rows, end).unwrap();
    assert!(table.shards().len() > 2);
    for shard in &table.shards()[1..] {
        assert_eq!(table.rule_at(shard.addresses.start), Some(rows[1].rule));
    }
}
