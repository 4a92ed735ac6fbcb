//! One tick of the sampling timer.

use std::{sync::Arc, time::SystemTime};

use super::{Labels, Stack};

/// What one CPU was running at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// When it was taken.
    pub time: SystemTime,
    /// The CPU time that it stands for: the sampling period.
    pub cpu_nanoseconds: u64,
    /// Who was running.
    pub labels: Arc<Labels>,
    /// What they were running.
    pub stack: Arc<Stack>,
}
