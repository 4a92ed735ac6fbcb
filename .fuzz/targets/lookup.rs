//! Looks up in any rows, against a linear search, and in bytes that are no shard at all.
#![no_main]

use cairn_unwind_tables::{FileAddress, Kind, Row, Rule, Table, shard};

/// Each four bytes are a run of rows: how many, how far apart, and with which rules.
fn rows(start: u64, bytes: &[u8]) -> (Vec<Row>, FileAddress) {
    let (mut rows, mut address) = (Vec::new(), start);
    for (index, &[count, length, scale, rule]) in bytes.as_chunks().0.iter().take(32).enumerate() {
        // One row may be long enough to fill a shard with hints.
        let is_long = index == 1 && count == 0 && scale == 0xff;
        for row in 0..=i32::from(count) {
            let offset = i32::from(rule) + row * i32::from(scale >> 6);
            let rule = Rule::new(Kind::Rsp, 0, offset, 0);
            rows.push(Row { address: FileAddress(address), rule });
            address += 1 + (u64::from(length) << if is_long { 19 } else { scale % 4 });
        }
    }
    (rows, FileAddress(address))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[a, b, c, d], bytes)) = bytes.split_first_chunk() else { return };
    let [origin, offset] = [[a, b], [c, d]].map(|half| u64::from(u16::from_le_bytes(half)));
    // The kernel may look up in memory that has just been reused.
    shard::rule_at(bytes, origin, offset).to_string();

    let (rows, end) = rows(1 + offset, bytes);
    let table = Table::from_rows(&rows, end).unwrap();
    let starts = rows.iter().map(|row| row.address);
    let shards = table.shards().iter().map(|shard| shard.addresses.start);
    let edges = starts.chain(shards).chain([end]).map(|edge| edge.0);
    let mut addresses: Vec<u64> = edges.flat_map(|edge| [edge - 1, edge, edge + origin]).collect();
    addresses.sort_unstable();
    let (mut later, mut current) = (rows.iter().peekable(), None);
    for address in addresses.into_iter().map(FileAddress) {
        while let Some(row) = later.next_if(|row| row.address <= address) {
            current = Some(row.rule);
        }
        assert_eq!(table.rule_at(address), current.filter(|_| address < end), "{address:x?}");
    }
});
