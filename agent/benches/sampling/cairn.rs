//! Times cairn's sampling program, with the whole daemon running behind it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::sleep,
};

use anyhow::{Context, ensure};
use cairn_agent::{
    pipeline::{Filter, Pipeline, Settings},
    profile::{FrameKind, Sample},
};

use crate::{MEASURED, RIGHT_SHARE, WARM_UP, workload::Running};

/// The runs for other processes, which the filter ends early, count in the time but not as samples.
pub fn nanoseconds_per_sample(
    running: &Running,
    frequency: u32,
    frames: usize,
) -> anyhow::Result<f64> {
    let filter = Filter { pids: vec![running.pid()], ..Filter::default() };
    let settings = Settings { bpf_statistics: true, ..Settings::new(frequency, filter) };
    let right = Arc::new(AtomicU64::new(0));
    let counter = right.clone();
    let sink = move |samples: &[Sample]| {
        counter.fetch_add(samples.iter().filter(|s| is_right(s, frames)).count() as u64, Relaxed);
    };
    let pipeline = Pipeline::start(&settings, Box::new(sink))?;
    sleep(WARM_UP);
    let before = pipeline.monitor().counters();
    sleep(MEASURED);
    let after = pipeline.stop()?;

    let (right, taken) = (right.load(Relaxed), after.samples_taken);
    ensure!(right as f64 >= RIGHT_SHARE * taken as f64, "{right} stacks are right: {after:?}");
    ensure!(after.walked_deferred == before.walked_deferred, "walks were deferred: {after:?}");
    let time = after.bpf_run_ns.zip(before.bpf_run_ns).context("BPF statistics are off")?;
    Ok((time.0 - time.1) as f64 / (taken - before.samples_taken) as f64)
}

fn is_right(sample: &Sample, frames: usize) -> bool {
    let all = sample.stack.frames().iter();
    let user: Vec<_> = all.filter(|f| f.kind == FrameKind::Native && !f.inlined).collect();
    sample.stack.incomplete().is_none()
        && user.len() == frames
        && (&*user[0].name, &*user[frames - 1].name) == ("_start", "spin")
}
