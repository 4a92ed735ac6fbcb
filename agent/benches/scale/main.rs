//! What the resolver and the store take on a very large host, and on a half and a quarter of it.
//! `docs/reference/performance.md` has the method.

#[allow(dead_code)]
#[path = "../../resolve/tests/races/code.rs"]
mod code;
mod daemon;
mod host;

use std::time::Duration;

use anyhow::{Result, ensure};
use cairn_host::pipeline::{Budget, Settings};

use self::{
    daemon::Daemon,
    host::{FREQUENCY, Host, Load},
};

const WHOLE: Load = Load { cpus: 256, threads: 50_000, execs_per_second: 2000 };
/// The time between two batches, and that which a request takes.
const STEP: Duration = Duration::from_millis(5);
const SETTLING: Duration = Duration::from_secs(20);
const MEASURED: Duration = Duration::from_secs(40);

fn main() -> Result<()> {
    let mut quarter = None;
    for part in [4, 2, 1] {
        let [cpus, threads, execs_per_second] =
            [WHOLE.cpus, WHOLE.threads, WHOLE.execs_per_second].map(|it| it / part);
        println!("{cpus} busy CPUs, {threads} threads and {execs_per_second} execs a second");
        let for_each = measure(Load { cpus, threads, execs_per_second })?;
        let ratio = for_each / *quarter.get_or_insert(for_each);
        println!(
            "  for each sample   {:.1} µs, or {ratio:.2} times the first host's",
            for_each * 1e6
        );
    }
    Ok(())
}

/// Returns the seconds for each sample.
fn measure(load: Load) -> Result<f64> {
    let budget =
        Budget::new(Settings::DEFAULT_MEMORY_LIMIT, load.cpus, FREQUENCY, None, Default::default());
    let (budget, data, mut host) = (budget?.with_store(), tempfile::tempdir()?, Host::new(load));
    let mut daemon = Daemon::new(budget, data.path(), host.now)?;
    let [before, after] = [SETTLING, MEASURED].map(|length| {
        (0..length.div_duration_f64(STEP) as u32).for_each(|_| daemon.step(&mut host, STEP));
        daemon.tally.clone()
    });
    let (busy, taken) = (after.busy - before.busy, (after.taken - before.taken) as f64);
    println!("  of one core       {:.1}%", 100.0 * busy.div_duration_f64(MEASURED));
    let requests = (after.requests - before.requests) / MEASURED.as_secs();
    println!("  requests a second {requests}");
    let limits = budget.limits();
    for (name, bytes) in &after.memory {
        let [most, limit] = [*bytes, limits[name]].map(|it| it as f64 / f64::from(1 << 20));
        println!("  {name:18}{most:.1} of {limit:.1} MiB");
    }
    for (fault, count) in daemon.resolver.accounts().faults.into_iter().filter(|it| it.1 > 0) {
        println!("  {fault:18}{count}");
    }
    // A few are still on their way.
    let right = after.right as f64 / after.taken as f64;
    println!("  whole and named   {:.2}%", 100.0 * right);
    ensure!(right >= 0.99 && daemon.store.status().samples_unstored == 0, "it has not kept up");
    Ok(busy.as_secs_f64() / taken)
}
