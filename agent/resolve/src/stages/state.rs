//! What the stages keep.

use std::{sync::Weak, time::Duration};

use foldhash::{HashMap, HashSet};

use crate::{
    allowance::CpuAllowance,
    kernel::{ArenaSupply, UnwindTables},
    labels::Labeller,
    message::ResolverSettings,
    names::{GeneratedNames, Namer, StackCache},
    process::{FileId, ObjectFile},
    runtimes::MetRuntimes,
    time::Time,
    unwind::{Lookaheads, RowCache},
};

/// The general unwinder's time for one address space: a tenth of a CPU. Its CFI is a program that
/// the profiled process has written, and it runs in turn with all the others'. Looking ahead in its
/// code counts too.
pub(super) const GENERAL_WALKS: CpuAllowance = CpuAllowance::new(Duration::from_millis(200), 10);
/// More would keep stacks that hardly ever come again.
const MAX_STACKS_BYTES: u64 = 1 << 20;

pub(crate) struct Stages {
    pub tables: UnwindTables,
    pub names: Namer,
    pub generated: GeneratedNames,
    pub runtimes: MetRuntimes,
    pub(super) rows: RowCache,
    pub(super) lookaheads: Lookaheads,
    pub(super) stacks: StackCache,
    pub(super) labeller: Labeller,
    /// By address space.
    pub(super) allowances: HashMap<u64, CpuAllowance>,
    /// Those that have been opened. One lives for as long as a remembered mapping has it.
    pub(super) files: HashMap<FileId, Weak<ObjectFile>>,
    /// Those that samples have lately been in.
    pub sampled_files: HashSet<FileId>,
    /// The readings of a file that were given up because it changed.
    pub abandoned: u64,
    /// When a sample was last in an engine, in generated code, or in code that had been replaced.
    pub raced: Option<Time>,
}

impl Stages {
    pub fn new(arenas: ArenaSupply, settings: &ResolverSettings) -> Self {
        let (limits, labels) = (settings.limits, settings.labels.clone());
        let stacks = MAX_STACKS_BYTES.min(limits.names / 8);
        Self {
            tables: UnwindTables::new(arenas),
            names: Namer::new(limits.names - stacks, settings.keeps_addresses),
            generated: GeneratedNames::new(),
            runtimes: MetRuntimes::default(),
            rows: RowCache::new(limits.rows),
            lookaheads: Lookaheads::default(),
            stacks: StackCache::new(stacks),
            labeller: Labeller::new(labels),
            allowances: HashMap::default(),
            files: HashMap::default(),
            sampled_files: HashSet::default(),
            abandoned: 0,
            raced: None,
        }
    }

    /// Forgets what has long not been used.
    pub fn sweep(&mut self, now: Time) {
        self.files.retain(|_, file| file.strong_count() > 0);
        self.tables.sweep(now, |id| self.files.contains_key(id));
        self.names.sweep(now, |id| self.files.contains_key(id));
        // The next sample of each stack then shows that its addresses are still in use.
        self.stacks.clear();
        self.rows.sweep(now);
        self.lookaheads.sweep(now);
        self.labeller.sweep();
        self.allowances.retain(|_, allowance| !allowance.is_whole(now));
    }

    /// The bytes in use, by the names of the budgets.
    pub fn memory(&self) -> [(&'static str, u64); 3] {
        [
            ("tables", self.tables.memory()),
            ("names", self.names.memory() + self.stacks.memory() + self.generated.memory()),
            ("cfi", self.rows.memory() + self.lookaheads.memory()),
        ]
    }
}
