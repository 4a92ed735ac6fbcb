//! Times cairn's sampling program, with the whole daemon running behind it.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use cairn_host::pipeline::{Filter, Pipeline, Settings};
use cairn_profile::{FrameKind, Sample};

use crate::{Case, workloads::Workload};

/// The clock starts once no walk has been deferred for this long.
const QUIET: Duration = Duration::from_millis(400);
/// And once no more than this share of frames is new to the cache of rules.
const NEW_SHARE: f64 = 0.005;
const PATIENCE: Duration = Duration::from_secs(120);
/// By then the wide program's libraries have been read.
pub const FIRST: Duration = Duration::from_secs(15);

/// The runs for other processes, which the filter ends early, count in the time but not as samples.
pub fn nanoseconds_per_sample(case: Case) -> anyhow::Result<f64> {
    let running = case.workload.start(false)?;
    let (pipeline, right) = start(case, running.pid())?;
    let (monitor, began) = (pipeline.monitor(), Instant::now());
    let mut before = monitor.counters();
    loop {
        sleep(QUIET);
        let earlier = std::mem::replace(&mut before, monitor.counters());
        let has_caught_up = before.samples_delivered + before.samples_lost >= earlier.samples_taken;
        let (new, all) = (
            before.rule_cache_misses - earlier.rule_cache_misses,
            before.frames_walked - earlier.frames_walked,
        );
        if has_caught_up
            && earlier.walked_deferred == before.walked_deferred
            && (new as f64) < NEW_SHARE * all as f64
        {
            break;
        }
        ensure!(began.elapsed() < PATIENCE, "it has not settled: {before:?}");
    }
    let right_before = right.load(Relaxed);
    sleep(case.length());
    let after = pipeline.stop()?;

    let (right, taken) = (right.load(Relaxed) - right_before, after.samples_taken);
    let judged = taken - before.samples_delivered - before.samples_lost;
    ensure!(
        right as f64 >= case.right_share() * judged as f64,
        "{right} of {judged} stacks are right: {after:?}"
    );
    let time = after.bpf_run_ns.zip(before.bpf_run_ns).context("BPF statistics are off")?;
    Ok((time.0 - time.1) as f64 / (taken - before.samples_taken) as f64)
}

/// The shares of all samples that are lost, and that are right, in a program's first seconds.
pub fn first_samples(case: Case) -> anyhow::Result<[f64; 2]> {
    let running = case.workload.start_stopped()?;
    let (pipeline, right) = start(case, running.pid())?;
    running.resume()?;
    sleep(FIRST);
    let counters = pipeline.stop()?;
    let share = |samples| samples as f64 / counters.samples_taken as f64;
    Ok([counters.samples_lost, right.load(Relaxed)].map(share))
}

/// Also gives the count of right stacks.
fn start(case: Case, pid: u32) -> anyhow::Result<(Pipeline, Arc<AtomicU64>)> {
    let filter = Filter { pids: vec![pid], ..Filter::default() };
    let reader = env!("CARGO_BIN_EXE_cairn").into();
    let mut settings =
        Settings { bpf_statistics: true, reader, ..Settings::new(case.frequency, filter) };
    if let Ok(bytes) = env::var("CAIRN_BENCH_RULE_CACHE") {
        settings.rule_cache = Some(bytes.parse()?);
    }
    let right = Arc::new(AtomicU64::new(0));
    let counter = right.clone();
    let sink = move |samples: &[Sample]| {
        let found = samples.iter().filter(|sample| is_right(sample, case.workload));
        counter.fetch_add(found.count() as u64, Relaxed);
    };
    Ok((Pipeline::start(&settings, Box::new(sink))?, right))
}

fn is_right(sample: &Sample, workload: Workload) -> bool {
    let all = sample.stack.frames().iter();
    let user: Vec<_> = all.filter(|it| it.kind == FrameKind::Native && !it.inlined).collect();
    let (outer, between) = match workload {
        Workload::Recursion { .. } => (4, "recurse"),
        Workload::Paths { .. } => (3, "hop_"),
    };
    sample.stack.incomplete().is_none()
        && user.len() == workload.frames()
        && user[outer..].split_last().is_some_and(|(leaf, path)| {
            &*leaf.name == "spin" && path.iter().all(|frame| frame.name.starts_with(between))
        })
}
