//! Every program and library on this machine against readelf, for `scripts/test --full`.

#[path = "tables/readelf.rs"]
mod readelf;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
};

use object::elf::{ELFCLASS64, ELFMAG, EM_X86_64, ET_DYN, ET_EXEC};

/// What is not installed software, or changes while the test runs.
const SKIPPED: [&str; 9] =
    ["/dev", "/media", "/mnt", "/proc", "/run", "/sys", "/tmp", "/var/cache", "/var/tmp"];

fn is_loadable(path: &Path) -> bool {
    let mut header = [0; 20];
    let half = |header: &[u8], at: usize| u16::from_le_bytes([header[at], header[at + 1]]);
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.starts_with(&ELFMAG)
        && header[4] == ELFCLASS64
        && [ET_EXEC, ET_DYN].contains(&half(&header, 16))
        && half(&header, 18) == EM_X86_64
}

/// The files under `directory`, by size and inode.
fn find(directory: &Path, found: &mut BTreeMap<(u64, u64, u64), PathBuf>) {
    // Cargo puts the tag in its build directories.
    let is_cache = directory.ends_with(".cache") || directory.join("CACHEDIR.TAG").exists();
    if is_cache || SKIPPED.iter().any(|skipped| directory == Path::new(skipped)) {
        return;
    }
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let (Ok(about), path) = (entry.metadata(), entry.path()) else { continue };
        let may_be_code =
            about.mode() & 0o111 != 0 || entry.file_name().to_string_lossy().contains(".so");
        if about.is_dir() {
            find(&path, found);
        } else if about.is_file() && may_be_code && is_loadable(&path) {
            found.insert((about.len(), about.dev(), about.ino()), path);
        }
    }
}

#[test]
fn every_row_of_every_file_agrees_with_readelf() {
    let mut found = BTreeMap::new();
    find(Path::new("/"), &mut found);
    let files = found.len();
    let (queue, outcomes) = (Mutex::new(found), Mutex::new((0, Vec::new())));
    // The largest first, so that the threads finish together.
    let next = || queue.lock().unwrap().pop_last();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some((_, path)) = next() {
                    let outcome = readelf::compare(&path);
                    let (rows, failures) = &mut *outcomes.lock().unwrap();
                    match outcome {
                        Ok(count) => *rows += count,
                        Err(error) => failures.push(format!("{}: {error}", path.display())),
                    }
                }
            });
        }
    });
    let (rows, failures) = outcomes.into_inner().unwrap();
    println!("{rows} rows in {files} files");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(files > 100 && rows > 1_000_000);
}
