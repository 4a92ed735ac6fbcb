//! Rules that are worked out from instructions, against the CFI that the compiler wrote.

use std::{fs, process::Command};

use cairn_unwind_tables::{Cfi, FileAddress, Kind, Rule, Table, elf::Elf};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use object::{Object, ObjectSymbol};

fn build(bytes: Vec<u8>) -> (Elf, Cfi, Table) {
    let file = Elf::open(bytes).unwrap();
    let cfi = Cfi::read(&file, None).unwrap();
    let table = Table::build(&file, &cfi).unwrap();
    (file, cfi, table)
}

/// After `pop rbp`, a compiler may go on naming the slot, which still holds the same value.
fn gives_the_same_caller(inferred: Rule, written: Rule) -> bool {
    let is_popped = inferred.rbp_offset() == 0 && -written.rbp_offset() > written.offset();
    // Between a push and the CFI that mentions it, rbp is in both places.
    let same_rbp =
        inferred.rbp_offset() == written.rbp_offset() || written.rbp_offset() == 0 || is_popped;
    inferred.kind() == written.kind() && inferred.offset() == written.offset() && same_rbp
}

/// The shares of the instructions in `path` that get the compiler's rule when its CFI is hidden,
/// and that get another. Where the compiler counts from rbp, a rule from rsp cannot be compared.
fn shares(path: &str) -> (f64, f64) {
    let mut bytes = fs::read(path).unwrap();
    let (file, cfi, written) = build(bytes.clone());
    let eh_frame = file.section(".eh_frame").unwrap();
    bytes[eh_frame.offset as usize..][..eh_frame.size as usize].fill(0);
    let (_, hidden, inferred) = build(bytes.clone());
    assert_eq!(hidden.functions().len(), 0);

    let (mut all, mut right, mut wrong) = (0.0, 0.0, 0.0);
    for function in cfi.functions() {
        let (offset, _) = file.locate(function.start).unwrap();
        let code = &bytes[offset as usize..][..(function.end.0 - function.start.0) as usize];
        let instructions = Decoder::with_ip(64, code, function.start.0, DecoderOptions::NONE);
        for instruction in instructions.into_iter().filter(|it| it.mnemonic() != Mnemonic::Nop) {
            let address = FileAddress(instruction.ip());
            let [written, inferred] = [&written, &inferred].map(|t| t.rule_at(address).unwrap());
            if written.is_plain() && (written.kind(), inferred.kind()) != (Kind::Rbp, Kind::Rsp) {
                all += 1.0;
                if gives_the_same_caller(inferred, written) {
                    right += 1.0;
                } else if inferred.kind() != Kind::NoCfi {
                    wrong += 1.0;
                }
            }
        }
    }
    (right / all, wrong / all)
}

#[test]
fn with_its_cfi_hidden_compiled_code_gets_the_same_rules() {
    for path in ["/usr/lib/x86_64-linux-gnu/libc.so.6", "/usr/bin/bash", "/usr/bin/git"] {
        let (right, wrong) = shares(path);
        println!("{path}: {right:.4} right, {wrong:.5} wrong");
        assert!(right >= 0.9 && wrong <= 0.005, "{path}: {right} right, {wrong} wrong");
    }
}

#[test]
fn a_main_that_never_returns_is_found_through_the_entry_point() {
    let directory = tempfile::tempdir().unwrap();
    let [source, program] = ["main.c", "main"].map(|name| directory.path().join(name));
    fs::write(&source, "#include <unistd.h>\nint main(void) { pause(); _exit(0); }").unwrap();
    for position in ["-pie", "-no-pie"] {
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-fno-asynchronous-unwind-tables", position, "-o"])
            .args([&program, &source]);
        assert!(gcc.status().unwrap().success());
        let bytes = fs::read(&program).unwrap();
        let main = object::File::parse(&*bytes).unwrap().symbol_by_name("main").unwrap().address();
        let (_, _, table) = build(bytes);
        assert_eq!(
            table.rule_at(FileAddress(main)),
            Some(Rule::new(Kind::Rsp, 0, 8, 0)),
            "{position}"
        );
    }
}
