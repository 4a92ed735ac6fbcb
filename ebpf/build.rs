//! Chooses the BPF object to embed, and refuses one that is older than its sources.

use std::{env, fs, path::PathBuf, process::ExitCode};

use sha2::{Digest, Sha256};

/// Written by `scripts/build-bpf`, in the format of `sha256sum`, with paths from the workspace.
const SUMS: &str = "object/sources.sha256";

fn main() -> ExitCode {
    println!("cargo::rerun-if-env-changed=CAIRN_BPF_OBJECT");
    if env::var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("bpf") {
        return ExitCode::SUCCESS;
    }
    let here = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let object = match env::var_os("CAIRN_BPF_OBJECT") {
        Some(fresh) => PathBuf::from(fresh),
        None => {
            if let Some(changed) = first_changed_source() {
                eprintln!("The BPF object is stale: {changed} has changed. Run scripts/build-bpf.");
                return ExitCode::FAILURE;
            }
            here.join("object/cairn.bpf.o")
        }
    };
    println!("cargo::rustc-env=CAIRN_BPF_OBJECT_PATH={}", object.display());
    ExitCode::SUCCESS
}

/// A new source file is noticed too, because a listed one has to declare it as a module.
fn first_changed_source() -> Option<String> {
    println!("cargo::rerun-if-changed={SUMS}");
    let Ok(sums) = fs::read_to_string(SUMS) else { return Some(SUMS.to_owned()) };
    sums.lines().filter_map(|line| line.split_once("  ")).find_map(|(expected, path)| {
        println!("cargo::rerun-if-changed=../{path}");
        let digest = Sha256::digest(fs::read(format!("../{path}")).unwrap_or_default());
        let actual: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        (actual != expected).then(|| path.to_owned())
    })
}
