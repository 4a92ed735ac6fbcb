//! Builds the programs in `tests/fixtures`.

use std::{
    collections::BTreeSet,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    process::Command,
    sync::{Mutex, PoisonError},
};

/// The paths built in this run. Those of an earlier run may be stale.
static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// How to build one program or library.
#[derive(Hash)]
pub struct Fixture {
    source: String,
    compiler: String,
    flags: Vec<String>,
    name: String,
}

/// The path of `source`, built the usual way.
pub fn fixture(source: &str) -> String {
    Fixture::new(source).build()
}

impl Fixture {
    /// Optimized, dynamically linked and without frame pointers, by its language's usual compiler.
    pub fn new(source: &str) -> Self {
        let (stem, extension) = source.rsplit_once('.').expect("a source has an extension");
        let (compiler, flags) = match extension {
            "rs" => ("rustc", ["-Copt-level=2", "-Cforce-frame-pointers=no", "--edition=2024"]),
            "cpp" => ("g++", ["-O2", "-fomit-frame-pointer", "-pthread"]),
            _ => ("gcc", ["-O2", "-fomit-frame-pointer", "-pthread"]),
        };
        Self {
            source: source.into(),
            compiler: compiler.into(),
            flags: flags.map(String::from).into(),
            name: stem.rsplit('/').next().unwrap_or(stem).into(),
        }
    }

    pub fn compiler(self, compiler: &str) -> Self {
        Self { compiler: compiler.into(), ..self }
    }

    /// More flags, which come last and so win.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    /// The file's name, which is also the `comm` of a program.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Builds it, once in a run, and returns its path.
    pub fn build(self) -> String {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let directory = format!("{}/fixtures/{:x}", env!("CARGO_TARGET_TMPDIR"), hasher.finish());
        let path = format!("{directory}/{}", self.name);
        let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
        if !built.contains(&path) {
            fs::create_dir_all(&directory).unwrap();
            // Another test binary may be running the last build, so this one is renamed over it.
            let scratch = tempfile::tempdir_in(&directory).unwrap();
            let output = scratch.path().join(&self.name);
            self.compile(&output);
            fs::rename(output, &path).unwrap();
            built.insert(path.clone());
        }
        path
    }

    fn compile(&self, output: &Path) {
        let Self { source, compiler, flags, .. } = self;
        let compiled = Command::new(compiler)
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"))
            .args([source.as_ref(), "-o".as_ref(), output])
            .args(flags)
            .output()
            .unwrap_or_else(|error| panic!("cannot run {compiler}: {error}. Run scripts/test"));
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    }
}
