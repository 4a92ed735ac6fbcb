//! What to sample, and how often.

use std::{fmt, path::PathBuf, sync::Arc};

use cairn_profile::{CpuList, Labels, ProfileTypes};
use cairn_reader::Debuginfod;

use super::budget::Budget;
use crate::sampler::{Exclusions, isolated_cpus};

/// Which processes to sample: those that match any field, or the whole host if all are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// These processes, with their threads and their present and future descendants.
    pub pids: Vec<u32>,
    /// The tasks in these cgroups and below. Each is a directory of a cgroup file system, or a
    /// path as `/proc/PID/cgroup` shows it.
    pub cgroups: Vec<PathBuf>,
    /// The commands that this process starts from now on, from their `exec`, and their descendants.
    pub commands: bool,
}

impl Filter {
    /// Whether every process is sampled.
    pub fn is_whole_host(&self) -> bool {
        *self == Self::default()
    }
}

/// Such as `pid 7, cgroup /a`. It is empty for the whole host.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pids = self.pids.iter().map(|pid| format!("pid {pid}"));
        let cgroups = self.cgroups.iter().map(|path| format!("cgroup {}", path.display()));
        let commands = self.commands.then(|| "its commands".into());
        f.write_str(&Vec::from_iter(pids.chain(cgroups).chain(commands)).join(", "))
    }
}

/// How a pipeline runs.
#[derive(Clone)]
pub struct Settings {
    /// Samples per second on each CPU.
    pub frequency: u32,
    /// What is recorded.
    pub types: ProfileTypes,
    /// How many times as many samples of waits, and of growth, a CPU may take in the long run.
    pub pace_factor: u32,
    /// Which processes to sample.
    pub filter: Filter,
    /// The CPUs that are not sampled.
    pub cpus_left_out: CpuList,
    /// The most bytes of memory to use, in the kernel and in the daemon together.
    pub memory_limit: u64,
    /// The bytes of that for the kernel's cache of rules, unless the usual share will do.
    pub rule_cache: Option<u32>,
    /// Whether a store takes a share of that.
    pub has_store: bool,
    /// Whether samples that wait for the labels of their pods take one.
    pub has_pods: bool,
    /// Whether samples in JIT code wait for their process's perf map, at most until either has ended.
    pub names_jit_code_late: bool,
    /// Whether all frames in files have their addresses, and not only those that lack debug data.
    pub keeps_addresses: bool,
    /// Whether samples are wanted at once. While they are not, their names are read for several together.
    pub is_watched: Arc<dyn Fn() -> bool + Send + Sync>,
    /// The cgroups to leave out, which may change while it runs.
    pub exclusions: Option<Exclusions>,
    /// Labels to add to every sample.
    pub labels: Labels,
    /// Whether to turn on the kernel's run-time statistics for BPF, if the privilege is there.
    pub bpf_statistics: bool,
    /// Where to ask for debug files that the host lacks.
    pub debuginfod: Option<Arc<Debuginfod>>,
    /// The program that serves as the confined reader: this one, unless that is not cairn.
    pub reader: PathBuf,
}

impl Settings {
    /// The memory limit unless another is given.
    pub const DEFAULT_MEMORY_LIMIT: u64 = 256 << 20;

    /// How the memory limit is divided on this host.
    pub fn budget(&self) -> anyhow::Result<Budget> {
        let cpus =
            aya::util::nr_cpus().map_err(|(path, e)| anyhow::anyhow!("cannot read {path}: {e}"))?;
        let mut budget = Budget::new(
            self.memory_limit,
            cpus as u32,
            self.frequency,
            self.rule_cache,
            self.types,
        )?;
        if self.filter.pids.is_empty() && !self.filter.commands {
            budget.sizes = budget.sizes.without_descent();
        }
        let budget = if self.has_store { budget.with_store() } else { budget };
        Ok(if self.has_pods { budget.with_pods() } else { budget })
    }

    /// Waits are sampled once in two to the power of this many nanoseconds: as near to the frequency as
    /// that gets, since each switch would otherwise have to divide.
    pub(super) fn wait_bits(&self) -> u8 {
        (1e9 / f64::from(self.frequency)).log2().round() as u8
    }

    /// Samples what `filter` lets through at `frequency`, with every other setting at its default.
    pub fn new(frequency: u32, filter: Filter) -> Self {
        Self {
            frequency,
            types: ProfileTypes::default(),
            pace_factor: 1,
            filter,
            cpus_left_out: isolated_cpus(),
            memory_limit: Self::DEFAULT_MEMORY_LIMIT,
            rule_cache: None,
            has_store: false,
            has_pods: false,
            names_jit_code_late: false,
            keeps_addresses: false,
            is_watched: Arc::new(|| true),
            exclusions: None,
            labels: Labels::default(),
            bpf_statistics: false,
            debuginfod: None,
            reader: "/proc/self/exe".into(),
        }
    }
}
