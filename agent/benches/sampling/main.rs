//! The BPF time of one sample: cairn's whole program, beside the kernel's frame-pointer walk.
//!
//! Run it with `scripts/bench sampling [WORD]...`, where the words choose rows by name. The two
//! take turns on the same source, built without and with frame pointers, and the stacks that each
//! delivers are checked.

mod baseline;
mod cairn;
mod plot;
#[path = "../../../unwind-tables/benches/shared/spread.rs"]
mod spread;
#[allow(dead_code)]
#[path = "../workloads/mod.rs"]
mod workloads;

use std::{env, fs, path::Path, time::Duration};

use self::{
    spread::Spread,
    workloads::{DISTINCT, WIDE, Workload},
};

/// The default of `kernel.perf_event_max_stack`, past which the kernel does not walk.
const KERNEL_DEPTH: usize = 127;
const THRASHING: Workload =
    Workload::Paths { libraries: 10, frames: 90, threads: 1, path: "thrashing" };

/// A workload, and the rate at which it is sampled.
#[derive(Clone, Copy)]
struct Case {
    workload: Workload,
    frequency: u32,
}

impl Case {
    /// Long enough for 250 samples.
    fn length(self) -> Duration {
        Duration::from_secs(1).max(Duration::from_secs(250) / self.frequency)
    }

    /// The share of stacks that must be right, and at the full depth, for a time to count. The wide
    /// program spends about 1% of its time on the way down its paths.
    fn right_share(self) -> f64 {
        if self.workload == WIDE { 0.97 } else { 0.99 }
    }

    /// The nanoseconds of cairn, and those of the kernel if it can walk that deep.
    fn round(self) -> anyhow::Result<(f64, Option<f64>)> {
        let ours = cairn::nanoseconds_per_sample(self)?;
        let can_walk = self.workload.frames() <= KERNEL_DEPTH;
        Ok((ours, can_walk.then(|| baseline::nanoseconds_per_sample(self)).transpose()?))
    }
}

fn cases() -> Vec<(String, Case)> {
    let depths =
        [10, 30, 60, 90, 120, 300, 900].map(|frames| (Workload::Recursion { frames }, 997));
    let others = [DISTINCT, THRASHING, WIDE].into_iter().flat_map(|it| [(it, 997), (it, 99)]);
    let all = depths.into_iter().chain([(Workload::Recursion { frames: 90 }, 99)]).chain(others);
    let named = all.map(|(workload, frequency)| {
        let kind = match workload {
            Workload::Recursion { .. } => "recursion",
            DISTINCT => "distinct",
            THRASHING => "thrashing",
            _ => "wide",
        };
        (format!("{kind}-{}-at-{frequency}Hz", workload.frames()), Case { workload, frequency })
    });
    named.collect()
}

/// What becomes of the samples that come while the wide program's libraries are first read.
fn print_start(count: u32) -> anyhow::Result<()> {
    let case = Case { workload: WIDE, frequency: 997 };
    let rounds = (0..count).map(|_| cairn::first_samples(case)).collect::<Result<Vec<_>, _>>()?;
    let [lost, right] = [0, 1].map(|at| Spread::of(rounds.iter().map(|it| 100.0 * it[at])));
    println!("The wide program's first {:?} at 997 Hz, in % of all samples", cairn::FIRST);
    println!("  lost   {lost:.2}\n  right  {right:.2}");
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let count = env::var("CAIRN_BENCH_ROUNDS").map_or(Ok(5), |text| text.parse())?;
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|it| name.contains(it));
    if is_chosen("start") {
        print_start(count)?;
    }
    println!("BPF time per sample, in ns: median (range) of {count} rounds");
    println!("{:24}{:28}{:28}ratio", "", "cairn", "frame pointers");
    let mut points = Vec::new();
    for (name, case) in cases().into_iter().filter(|(name, _)| is_chosen(name)) {
        let rounds = (0..count).map(|_| case.round()).collect::<anyhow::Result<Vec<_>>>()?;
        let both: Vec<_> =
            rounds.iter().filter_map(|(ours, theirs)| Some((*ours, (*theirs)?))).collect();
        let ours = Spread::of(rounds.iter().map(|round| round.0));
        let theirs = (!both.is_empty()).then(|| Spread::of(both.iter().map(|round| round.1)));
        let rest = theirs.as_ref().map_or("too deep".into(), |theirs| {
            let ratio = Spread::of(both.iter().map(|round| round.0 / round.1));
            format!("{:28}{ratio:.2}", theirs.to_string())
        });
        println!("{name:24}{:28}{rest}", ours.to_string());
        if let Case { workload: Workload::Recursion { frames }, frequency: 997 } = case {
            points.push(plot::Point {
                frames,
                ours: ours.median,
                theirs: theirs.map(|it| it.median),
            });
        }
    }
    if words.is_empty() {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("depth.svg");
        fs::write(&path, plot::svg(&points))?;
        println!("The plot of cost against depth is in {}", path.display());
    }
    Ok(())
}
