//! The running profiler: the threads that take a sample from the kernel to a sink.

mod settings;

use std::collections::BTreeMap;

pub use self::settings::{Filter, Settings};
use crate::profile::{Counters, Sample};

/// Receives named samples in batches, on the pipeline's thread. It must not block.
pub type Sink = Box<dyn FnMut(&[Sample]) + Send>;

/// A running profiler.
pub struct Pipeline(Monitor);

/// Reads a pipeline's counters from any thread, without waiting for it.
#[derive(Clone)]
pub struct Monitor;

impl Pipeline {
    /// Checks the settings and the host, loads the BPF programs and starts sampling.
    pub fn start(_settings: &Settings, _sink: Sink) -> anyhow::Result<Self> {
        anyhow::bail!("cannot sample: this build has no sampler")
    }

    /// A handle on the counters.
    pub fn monitor(&self) -> Monitor {
        self.0.clone()
    }

    /// Stops sampling, delivers what is in flight, and returns the final counters.
    pub fn stop(self) -> anyhow::Result<Counters> {
        Ok(self.0.counters())
    }
}

impl Monitor {
    /// The counters now.
    pub fn counters(&self) -> Counters {
        Counters::default()
    }

    /// The bytes of memory in use, by what they are used for.
    pub fn memory(&self) -> BTreeMap<&'static str, u64> {
        BTreeMap::new()
    }

    /// Whether the pipeline's threads are alive. If they are not, [`Pipeline::stop`] says why.
    pub fn is_running(&self) -> bool {
        false
    }
}
