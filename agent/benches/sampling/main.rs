//! The BPF time of one sample: cairn's whole program, beside the kernel's frame-pointer walk.
//!
//! Run it with `scripts/bench`. The two take turns on the same source, built without and with
//! frame pointers, and the stacks that each delivers are checked.

mod baseline;
mod cairn;
mod spread;
mod workload;

use std::time::Duration;

use self::{spread::Spread, workload::Workload};

const ROUNDS: usize = 7;
const FRAMES: usize = 90;
const FREQUENCY: u32 = 997;

/// Lets tables be loaded and caches fill before the clock starts.
const WARM_UP: Duration = Duration::from_millis(400);
const MEASURED: Duration = Duration::from_millis(1500);
/// The share of stacks that must be right for a time to count.
const RIGHT_SHARE: f64 = 0.99;

fn main() -> anyhow::Result<()> {
    let plain = Workload::build("recursion.c", "-fomit-frame-pointer")?;
    let with_frame_pointers = Workload::build("recursion.c", "-fno-omit-frame-pointer")?;
    let arguments = [FRAMES.to_string()];
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ours = cairn::nanoseconds_per_sample(&plain.start(&arguments)?, FREQUENCY, FRAMES)?;
        let running = with_frame_pointers.start(&arguments)?;
        rounds.push((ours, baseline::nanoseconds_per_sample(&running, FREQUENCY, FRAMES)?));
    }
    println!(
        "BPF time per sample, {FRAMES} frames, {FREQUENCY} Hz; median (range) of {ROUNDS} rounds"
    );
    println!("  cairn           {:.0} ns", Spread::of(rounds.iter().map(|round| round.0)));
    println!("  frame pointers  {:.0} ns", Spread::of(rounds.iter().map(|round| round.1)));
    println!("  ratio           {:.2}", Spread::of(rounds.iter().map(|round| round.0 / round.1)));
    Ok(())
}
