//! Builds fixtures in a directory of their own, and names their addresses.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use cairn_agent::{
    profile::Frame,
    symbols::{DebugSearch, Symbols},
};
use cairn_unwind_tables::{FileAddress, elf::Elf};

pub const LIMIT: usize = 32 << 20;
pub const LIBC: &str = "/usr/lib/x86_64-linux-gnu/libc.so.6";
pub const LIBSTDCXX: &str = "/usr/lib/x86_64-linux-gnu/libstdc++.so.6";

/// A directory that also serves as the root of the process that is imagined to run its files.
pub struct Workshop(tempfile::TempDir);

impl Workshop {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs shell commands, with the fixtures' sources in `$SRC`, and returns what they print.
    pub fn run(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .env("SRC", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/symbols"))
            .env_remove("DEBUGINFOD_URLS")
            .current_dir(self.0.path())
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {errors}\nscripts/test installs the tools");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn open(&self, name: &str) -> Elf {
        Elf::open(File::open(self.path(name)).unwrap()).unwrap()
    }

    /// A symbol's address according to `nm`.
    pub fn address(&self, file: &str, symbol: &str) -> u64 {
        hex(self.run(&format!("nm {file} | grep ' {symbol}$'")).split(' ').next().unwrap())
    }

    /// Calls `body` with a search for `file` that sees this directory as the only root.
    pub fn search<T>(&self, file: &str, body: impl FnOnce(&DebugSearch) -> T) -> T {
        let open = |path: &Path| File::open(self.0.path().join(path.strip_prefix("/").unwrap()));
        body(&DebugSearch { path: &Path::new("/").join(file), roots: &[&open] })
    }

    pub fn frames(&self, file: &str, limit: usize, addresses: &[u64]) -> Vec<Vec<Frame>> {
        let addresses: Vec<_> = addresses.iter().copied().map(FileAddress).collect();
        let mut symbols = Symbols::new(Arc::default());
        self.search(file, |search| symbols.name(&self.open(file), search, limit, &addresses))
    }

    /// The outermost frame's name, or an empty string, for each address.
    pub fn names(&self, file: &str, limit: usize, addresses: &[u64]) -> Vec<String> {
        let name = |frames: &Vec<Frame>| frames.first().map_or("", |f| &f.name).to_owned();
        self.frames(file, limit, addresses).iter().map(name).collect()
    }

    /// Clears `e_shoff`, `e_shnum` and `e_shstrndx`, as `sstrip` does.
    pub fn drop_section_headers(&self, file: &str) {
        let mut bytes = std::fs::read(self.path(file)).unwrap();
        bytes[0x28..0x30].fill(0);
        bytes[0x3c..0x40].fill(0);
        std::fs::write(self.path(file), bytes).unwrap();
    }
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).unwrap()
}
