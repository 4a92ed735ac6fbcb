//! The tables by label, by place and of the hottest functions.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use cairn_profile::{
    FunctionCost, Labels, Profile, ProfileType, Ranking, Summary, WaitingFor, Weight, Weights,
    places,
};

pub use super::table::ROWS;
use super::{
    difference::Comparison,
    resident, summary,
    table::{TableOptions, cell, width, write_rest},
    text::printable,
};

/// A longer name pushes the columns after it aside.
const WIDEST_FILE: usize = 24;
const WIDEST_LABEL: usize = 48;
/// Places come first, and should leave room on the screen.
const PLACES: usize = 10;

/// Writes a summary, the hottest groups if there are any, and the hottest places and functions.
pub(super) fn write(whole: &Profile, options: TableOptions, out: &mut dyn Write) -> io::Result<()> {
    summary::heading(whole).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    let rest = whole.without_idle().filter(|_| !options.with_idle);
    if rest.is_some() {
        writeln!(out, "{}", set_aside(whole))?;
    }
    let profile = rest.as_ref().unwrap_or(whole);
    write_tables(profile, &Ranking::of(profile, options.rows.unwrap_or(ROWS)), options, out)
}

/// The same for CPU time that an agent has ranked. `profile` need have no entries.
pub fn write_ranked(profile: &Profile, ranking: &Ranking, out: &mut dyn Write) -> io::Result<()> {
    summary::heading(profile).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    write_tables(profile, ranking, TableOptions::default(), out)
}

fn write_tables(
    profile: &Profile,
    ranking: &Ranking,
    options: TableOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    if ranking.functions.is_empty() {
        return Ok(());
    }
    if !profile.group_by.is_empty() {
        let names = Vec::from_iter(profile.group_by.iter().map(String::as_str));
        let groups = (ranking.groups.iter())
            .map(|(values, weights)| (values.iter().map(String::as_str).collect(), *weights));
        write_groups(profile, (&names, &Vec::from_iter(groups)), ranking.groups_omitted, out)?;
    }
    if profile.summary.profile_type != ProfileType::Cpu {
        write_places(profile, options.rows.unwrap_or(PLACES), out)?;
    }
    resident::write(&profile.summary.resident, out)?;
    write_functions(profile, ranking, out)
}

/// Says how much idle waiting there is, of each kind.
pub(super) fn set_aside(profile: &Profile) -> String {
    let mut kinds = BTreeMap::<&str, u64>::new();
    for entry in profile.entries() {
        let labels = &profile.label_sets()[entry.label_set as usize].labels;
        if WaitingFor::is_idle(labels) {
            *kinds.entry(labels.get(Labels::WAITING_FOR)).or_default() +=
                entry.weights.selected.value;
        }
    }
    let amount = |value| profile.summary.profile_type.short_amount(value);
    let each =
        Vec::from_iter(kinds.iter().map(|(kind, value)| format!("{kind} {}", amount(*value))));
    let (all, each) = (amount(kinds.values().sum()), each.join(", "));
    format!("{all} of idle waiting is set aside ({each}); --idle shows it")
}

/// The headings of the columns that [`numbers`] has.
pub fn headings(profile_type: ProfileType) -> String {
    let (share, unit) = (profile_type.title(), profile_type.rate_unit().0.to_uppercase());
    match profile_type {
        ProfileType::Cpu => format!("{share:>6}%  {unit:>8}   SAMPLES"),
        ProfileType::Memory => format!("  SHARE  {unit:>8}       BYTES"),
        _ => format!("  SHARE  {unit:>8}        TIME"),
    }
}

/// The share of `weight` in the selection, its rate, and its amount.
pub fn numbers(summary: &Summary, weight: Weight) -> String {
    let share = share(summary, weight);
    let rate = summary.rate(weight) / summary.profile_type.rate_unit().1;
    format!("{share:6.2}%  {rate:8.3}  {}", amount(summary.profile_type, weight))
}

pub(super) fn share(summary: &Summary, weight: Weight) -> f64 {
    100.0 * weight.value as f64 / summary.total.value.max(1) as f64
}

/// For CPU, the samples.
fn amount(profile_type: ProfileType, weight: Weight) -> String {
    match profile_type {
        ProfileType::Cpu => format!("{:8}", weight.samples),
        _ => format!("{:>10}", profile_type.short_amount(weight.value)),
    }
}

fn write_places(profile: &Profile, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut places = places::heaviest(profile);
    let omitted = places.drain(rows.min(places.len())..).len();
    let texts = Vec::from_iter(places.iter().map(|(place, _)| place.functions.join(" < ")));
    let groups = places
        .iter()
        .zip(&texts)
        .map(|((it, weights), text)| (vec![it.kind, it.comm, text], *weights));
    let kind =
        if profile.summary.profile_type == ProfileType::Memory { "PAGES" } else { "WAITING FOR" };
    write_groups(
        profile,
        (&[kind, "PROCESS", "IN < CALLED BY"], &Vec::from_iter(groups)),
        omitted,
        out,
    )
}

fn write_groups(
    profile: &Profile,
    (names, shown): (&[&str], &[(Vec<&str>, Weights)]),
    omitted: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let widths = names.iter().enumerate().map(|(column, name)| {
        width(shown.iter().map(|(values, _)| values[column]).chain([*name]), WIDEST_LABEL)
    });
    let widths: Vec<_> = widths.collect();
    let columns = |values: &[&str]| {
        let cells =
            values.iter().zip(&widths).map(|(value, width)| format!("{:width$}", cell(value)));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let comparison = Comparison::of(profile);
    let headings = match &comparison {
        None => headings(profile.summary.profile_type),
        Some(it) => it.headings(&[&profile.summary.profile_type.title().to_uppercase()]).join("\n"),
    };
    writeln!(out, "\n{headings}  {}", columns(names))?;
    for &(ref values, weights) in shown {
        let numbers = match &comparison {
            None => numbers(&profile.summary, weights.selected),
            Some(it) => it.amounts(weights) + &it.scaled(weights),
        };
        writeln!(out, "{numbers}  {}", columns(values))?;
    }
    write_rest(omitted, out)
}

fn write_functions(profile: &Profile, ranking: &Ranking, out: &mut dyn Write) -> io::Result<()> {
    let places = Vec::from_iter(ranking.functions.iter().map(FunctionCost::place));
    let width = width(places.iter().map(String::as_str).chain(["FILE"]), WIDEST_FILE);
    let profile_type = profile.summary.profile_type;
    let comparison = Comparison::of(profile);
    let numbers = match &comparison {
        None => format!(
            "  SELF%   TOTAL%  {0:>2$}  {1:>2$}",
            "SELF",
            "TOTAL",
            amount(profile_type, Weight::default()).len()
        ),
        Some(it) => it.headings(&["SELF", "TOTAL"]).join("\n"),
    };
    writeln!(out, "\n{numbers}  {:width$}  FUNCTION", "FILE")?;
    for (&FunctionCost { ref function, own, total, .. }, place) in
        ranking.functions.iter().zip(&places)
    {
        match &comparison {
            None => {
                let [own_share, total_share] =
                    [own, total].map(|it| share(&profile.summary, it.selected));
                let [own, total] = [own, total].map(|it| amount(profile_type, it.selected));
                write!(out, "{own_share:6.2}%  {total_share:6.2}%  {own}  {total}")
            }
            Some(it) => write!(out, "{}  {}{}", it.amounts(own), it.amounts(total), it.scaled(own)),
        }?;
        let (name, suffix) = (printable(&function.name), function.kind.mark(function.inlined));
        writeln!(out, "  {:width$}  {name}{suffix}", cell(place))?;
    }
    write_rest(ranking.functions_omitted, out)
}
