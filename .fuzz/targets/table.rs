//! Builds the table of any file.
#![no_main]

use cairn_unwind_tables::{Cfi, FileAddress, Table, elf::Elf, functions, shard};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = Elf::open(bytes.to_vec()) else { return };
    file.build_id();
    let Ok(cfi) = Cfi::read(&file, None) else { return };
    let functions = functions(&file, &cfi);
    assert!(functions.iter().all(|function| !function.is_empty()));
    assert!(functions.is_sorted_by(|a, b| a.end <= b.start));
    let Ok(table) = Table::build(&file, &cfi) else { return };

    assert!(table.shards().iter().all(|shard| shard.bytes.len() <= shard::MAX_BYTES));
    assert!(table.shards().is_sorted_by(|a, b| a.addresses.end <= b.addresses.start));
    assert!(table.rows().is_sorted_by(|a, b| a.address < b.address));
    assert_eq!(table.rows().count() as u64, table.row_count());
    for segment in file.loaded_segments().filter(|it| it.executable && it.file_size > 0) {
        let code = segment.addresses();
        assert!(table.rule_at(code.start).is_some());
        assert!(table.rule_at(FileAddress(code.end.0 - 1)).is_some());
    }
});
