//! Files that are linked, stripped or laid out in odd ways.

use serde_json::Value;

use super::{LONG, calling, calling_long, driven, driven_by_musl, incomplete, subject};
use crate::support::{CAIRN, Fixture, Lab, Recorded};

fn opaque(flags: &[&str]) -> Fixture {
    subject("opaque.S", "opaque").flags(flags)
}

/// Records the file `program` after `script` has changed it, or checked that it is of its kind.
#[track_caller]
fn after(script: &str, flags: &[&str]) -> Recorded {
    let built = opaque(flags).build();
    let lab = Lab::new();
    lab.run(&["sh", "-exc", &format!("cp \"$0\" program; {script}"), &built]).expect(0);
    lab.record(&["--", "./program", "call", "1000"])
}

#[track_caller]
fn check(script: &str, flags: &[&str]) {
    after(script, flags).assert_hot(&driven(&["opaque", "leaf"]));
}

#[test]
fn pie_or_not() {
    check("readelf -h program | grep DYN", &["-fPIE", "-pie"]);
    check("readelf -h program | grep EXEC", &["-fno-pie", "-no-pie"]);
}

#[test]
fn static_and_static_pie() {
    check("readelf -h program | grep EXEC", &["-static"]);
    check("readelf -h program | grep DYN", &["-static-pie"]);
}

#[test]
fn musl() {
    for linking in ["-pie", "-static"] {
        calling_long(opaque(&[linking]).compiler("musl-gcc"))
            .assert_hot(&driven_by_musl(&["opaque", "leaf"]));
    }
}

#[test]
fn each_linker() {
    for linker in ["bfd", "gold", "lld", "mold"] {
        check("", &[&format!("-fuse-ld={linker}")]);
    }
}

#[test]
fn several_executable_segments() {
    let flags = ["-DFAR", "-Wl,--section-start=.far=0x4000000"];
    check("test $(readelf -lW program | grep -c 'R E') -ge 2", &flags);
}

#[test]
fn no_section_headers() {
    check("llvm-objcopy-19 --strip-sections program", &["-rdynamic"]);
}

#[test]
fn no_eh_frame_hdr() {
    check("! readelf -lW program | grep GNU_EH_FRAME", &["-Wl,--no-eh-frame-hdr"]);
}

#[test]
fn debug_frame_only() {
    check("", &["-DDEBUG_FRAME"]);
}

#[test]
fn a_compressed_debug_frame() {
    for format in ["zlib", "zstd"] {
        let script = format!(
            "llvm-objcopy-19 --compress-debug-sections={format} program
             readelf -t program | grep -i {format}"
        );
        check(&script, &["-DDEBUG_FRAME"]);
    }
}

#[test]
fn debug_frame_in_a_separate_file() {
    let script = "objcopy --only-keep-debug program program.debug
                  objcopy --strip-all --add-gnu-debuglink=program.debug program";
    check(script, &["-DDEBUG_FRAME"]);
}

/// So the tests above cannot pass by inference, or by the frame pointer.
#[test]
fn without_its_cfi_the_same_function_ends_the_walk() {
    after("objcopy --strip-debug program", &["-DDEBUG_FRAME"])
        .assert_chain(&incomplete("no_cfi", &["opaque", "leaf"]));
}

#[test]
fn empty_and_overlapping_fdes() {
    // bfd refuses to link them.
    calling(subject("overlaps.S", "overlapped").flags(&["-fuse-ld=lld"]))
        .assert_hot(&driven(&["overlapped", "leaf"]));
}

#[test]
fn a_thousand_remembered_states() {
    calling(subject("rules.S", "remembering")).assert_hot(&driven(&["remembering", "leaf"]));
}

/// The function `name` runs through all of a table that has at least `least` of `what`.
#[track_caller]
fn check_huge(name: &str, what: &str, least: u64) {
    let program = subject(&format!("{name}.S"), name).build();
    let lab = Lab::new();
    let sizes = lab.run(&[CAIRN, "tables", "--json", &program]).expect(0).stdout;
    let sizes: Value = serde_json::from_str(&sizes).unwrap();
    assert!(sizes[what].as_u64() >= Some(least) && sizes["shards"].as_u64() > Some(1), "{sizes}");
    lab.record(&["--", &program, "top", LONG]).assert_hot(&driven(&[name]));
}

#[test]
fn two_million_rows() {
    check_huge("many_rows", "rows", 2_000_000);
}

#[test]
fn seventy_thousand_rules() {
    check_huge("many_rules", "rules", 70_000);
}
