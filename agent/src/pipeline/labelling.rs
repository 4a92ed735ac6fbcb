//! Gives each sample its labels, shared with the samples that have the same.

use std::sync::Arc;

use cairn_ebpf::record::Sample;
use foldhash::HashMap;

use crate::profile::Labels;

/// The most label sets that are kept for sharing.
const MAX_SETS: usize = 4096;

type Name = [u8; 16];

pub(super) struct Labeller {
    constant: Labels,
    sets: HashMap<(u32, Name, Name), Arc<Labels>>,
}

impl Labeller {
    pub fn new(constant: Labels) -> Self {
        Self { constant, sets: HashMap::default() }
    }

    pub fn labels(&mut self, sample: &Sample) -> Arc<Labels> {
        if self.sets.len() >= MAX_SETS {
            self.sets.clear();
        }
        let labels =
            self.sets.entry((sample.pid, sample.comm, sample.thread)).or_insert_with(|| {
                let (comm, thread, pid) =
                    (text(&sample.comm), text(&sample.thread), sample.pid.to_string());
                let own =
                    [(Labels::COMM, &*comm), (Labels::THREAD, &*thread), (Labels::PID, &*pid)];
                Arc::new(own.into_iter().chain(self.constant.iter()).collect())
            });
        labels.clone()
    }
}

fn text(name: &Name) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default())
}
