//! The running kernel's symbols. These tests need root.

use std::collections::BTreeMap;

use cairn_agent::{profile::FrameKind, symbols::KernelSymbols};

use crate::workshop::hex;

#[test]
fn every_function_of_the_running_kernel_is_named_from_a_few_megabytes() {
    let text = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let mut functions = BTreeMap::<_, Vec<_>>::new();
    for fields in lines.take_while(|fields| fields[2] != "_etext") {
        let is_padding = fields[2].starts_with("__pfx_") || fields[2].starts_with("__cfi_");
        if ["t", "T", "W"].contains(&fields[1]) && !is_padding {
            functions.entry(hex(fields[0])).or_default().push(fields[2]);
        }
    }
    functions.pop_last();
    assert!(functions.len() > 10_000, "kallsyms is hidden: run scripts/test");
    let mut symbols = KernelSymbols::new();
    assert_eq!(symbols.memory(), 0);
    let frames = symbols.name(&functions.keys().copied().collect::<Vec<_>>());
    for (frame, aliases) in frames.iter().zip(functions.values()) {
        let is_right = |alias: &&str| alias.starts_with(&*frame.name) || alias.starts_with("_R");
        assert!(aliases.iter().any(is_right), "{} is not among {aliases:?}", frame.name);
        assert_eq!(frame.kind, FrameKind::Kernel);
    }
    println!("{} functions in {} bytes", functions.len(), symbols.memory());
    assert!(symbols.memory() < 6 << 20);
}
