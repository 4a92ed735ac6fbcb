//! The source of the hottest functions, for a terminal.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use cairn_profile::{FunctionIndex, Profile, Summary, Weight, costs, lines};

use super::{Listing, Listings, SourceFinder};
use crate::{
    summary::{self, change, measure},
    table::{TableOptions, write_rest},
    text::printable,
    top::{self, share},
};

/// How many functions are shown, unless another number is asked for.
const FUNCTIONS: usize = 10;
/// Functions without lines are named if they have this share of the self time.
const NOTEWORTHY: f64 = 0.05;

pub fn write(
    whole: &Profile,
    options: TableOptions,
    sources: Option<&SourceFinder>,
    out: &mut dyn Write,
) -> io::Result<()> {
    summary::heading(whole).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    let rest = whole.without_idle().filter(|_| !options.with_idle);
    if rest.is_some() {
        writeln!(out, "{}", top::set_aside(whole))?;
    }
    let mut profile = rest.unwrap_or_else(|| whole.clone());
    profile.by_line = false;
    let (profile, by_default) = (&profile, SourceFinder::by_default());
    let functions = FunctionIndex::of(profile);
    let costs = costs::by_class(profile, functions.all.len(), &functions.of_frame);
    let (hottest, mut listings) =
        (lines::hottest(profile, &functions), Listings::of(profile, &functions));
    let shown = &hottest[..hottest.len().min(options.rows.unwrap_or(FUNCTIONS))];
    for &number in shown {
        let function = &functions.all[number as usize];
        let cost = costs[number as usize];
        let [own, total] = [cost.own, cost.total].map(|it| {
            let [before, after] = [it.base, it.selected].map(|it| measure(&profile.summary, it));
            match profile.base.is_some() && !profile.has_empty_base() {
                true => format!(
                    "{before} before, {after} after ({})",
                    change(it.base.value as f64, it.selected.value as f64)
                ),
                false => format!("{after} ({:.2}%)", share(&profile.summary, it.selected)),
            }
        });
        let (name, mark) = (printable(function.name), function.kind.mark(function.inlined));
        writeln!(out, "\n{name}{mark}: self {own}; total {total}")?;
        for listing in listings.take(number, sources.or(Some(&by_default))) {
            write_listing(&profile.summary, &listing, out)?;
        }
    }
    write_rest(hottest.len() - shown.len(), out)?;
    let mut unlisted =
        Vec::from_iter(functions.all.iter().zip(&costs).filter(|(function, cost)| {
            function.file.is_empty()
                && function.kind.mark(false).is_empty()
                && share(&profile.summary, cost.own.selected) >= 100.0 * NOTEWORTHY
        }));
    unlisted.sort_by_key(|(function, cost)| (Reverse(cost.own.selected.value), *function));
    let names = Vec::from_iter(unlisted.iter().map(|(function, _)| printable(function.name)));
    if !names.is_empty() || (hottest.is_empty() && !profile.summary.is_empty()) {
        let names = if names.is_empty() { "any function".into() } else { names.join(", ") };
        writeln!(
            out,
            "\nno lines are known for {names}. Build with -g, or give the debug files with --debug-dir"
        )?;
    }
    Ok(())
}

fn write_listing(
    summary: &Summary,
    Listing { file, found, rows }: &Listing,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (is_found, found) = (found.is_some(), found.as_ref().map(|it| it.to_string_lossy()));
    let lack = if is_found { "" } else { " (not found; give its directory with --source-dir)" };
    writeln!(
        out,
        "{:>10} {:>7} {:>10} {:>7} {:>6}  {}{lack}",
        "SELF",
        "SELF%",
        "TOTAL",
        "TOTAL%",
        "LINE",
        printable(found.as_deref().unwrap_or(file))
    )?;
    let cells = |weight: Weight| match weight.value {
        0 => format!("{:>10} {:7}", ".", ""),
        _ => format!("{:>10} {:6.2}%", measure(summary, weight), share(summary, weight)),
    };
    for (at, row) in rows.iter().enumerate() {
        if is_found && at > 0 && rows[at - 1].line + 1 < row.line {
            writeln!(out, "{:>44}", "...")?;
        }
        let text = printable(row.text.as_deref().unwrap_or_default());
        writeln!(
            out,
            "{}",
            format!("{} {} {:6}  {text}", cells(row.own), cells(row.total), row.line).trim_end()
        )?;
    }
    Ok(())
}
