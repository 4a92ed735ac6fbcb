//! The table of the hottest functions.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use foldhash::HashMap;

use super::{folded, text::printable};
use crate::profile::{Profile, Weight};

const ROWS: usize = 30;

/// Lines of one function merge. Functions of one name in different files do not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Function<'a> {
    name: &'a str,
    suffix: &'static str,
    module: &'a str,
}

#[derive(Default)]
struct Cost {
    own: Weight,
    total: Weight,
    /// The last entry counted in `total`, so that recursion counts once.
    counted: Option<usize>,
}

/// Writes a summary, then the functions with the most time of their own.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", summary(profile))?;
    let rows = hottest(profile);
    if rows.is_empty() {
        return Ok(());
    }
    let whole = profile.total().cpu_nanoseconds;
    let shown = &rows[..rows.len().min(ROWS)];
    let widths = shown.iter().map(|(function, _)| printable(function.module).chars().count());
    let width = widths.max().unwrap_or(0).clamp("FILE".len(), 24);
    writeln!(out, "\n  SELF%   TOTAL%      SELF     TOTAL  {:width$}  FUNCTION", "FILE")?;
    for (function, cost) in shown {
        writeln!(
            out,
            "{:6.2}%  {:6.2}%  {:8}  {:8}  {:width$}  {}{}",
            percent(cost.own.cpu_nanoseconds, whole),
            percent(cost.total.cpu_nanoseconds, whole),
            cost.own.samples,
            cost.total.samples,
            printable(function.module),
            printable(function.name),
            function.suffix,
        )?;
    }
    if rows.len() > ROWS {
        writeln!(out, "and {} more; the other formats have them all", rows.len() - ROWS)?;
    }
    Ok(())
}

/// One line: how much the profile holds, and how much it lacks.
pub fn summary(profile: &Profile) -> String {
    let Weight { samples, cpu_nanoseconds } = profile.total();
    let plural = if samples == 1 { "" } else { "s" };
    let mut line =
        format!("{samples} sample{plural}, {:.2} s of CPU", cpu_nanoseconds as f64 / 1e9);
    if let Some(duration) = profile.range().and_then(|at| at.end.duration_since(at.start).ok()) {
        line += &format!(" in {:.2} s", duration.as_secs_f64());
    }
    let incomplete: u64 = profile.incomplete().values().sum();
    line + &format!(", {incomplete} incomplete, {} lost", profile.lost())
}

fn hottest(profile: &Profile) -> Vec<(Function<'_>, Cost)> {
    let mut costs: HashMap<Function<'_>, Cost> = HashMap::default();
    for (index, entry) in profile.entries().iter().enumerate() {
        let functions = entry.stack.frames().iter().rev().map(|frame| Function {
            name: &frame.name,
            suffix: folded::suffix(frame),
            module: frame.module.as_ref().map_or("-", |module| &module.name),
        });
        // Without this row, the shares of self time would not add up.
        let frameless = Function { name: "[unknown]", suffix: "", module: "-" };
        let frameless = entry.stack.frames().is_empty().then_some(frameless);
        for (depth, function) in functions.chain(frameless).enumerate() {
            let cost = costs.entry(function).or_default();
            if depth == 0 {
                cost.own += entry.weight;
            }
            if cost.counted.replace(index) != Some(index) {
                cost.total += entry.weight;
            }
        }
    }
    let mut rows: Vec<_> = costs.into_iter().collect();
    rows.sort_unstable_by_key(|(function, cost)| {
        (Reverse((cost.own.cpu_nanoseconds, cost.total.cpu_nanoseconds)), *function)
    });
    rows
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
