//! The store's size and speed on a generated week. `docs/reference/performance.md` has the method.

mod agent;
mod history;
mod host;
#[path = "../../../unwind-tables/benches/shared/spread.rs"]
mod spread;

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};

use self::{
    agent::{Agent, Question},
    spread::Spread,
};

const HOUR: Duration = Duration::from_secs(3600);
const RANGES: [(&str, u32); 3] = [("hour", 1), ("day", 24), ("week", 7 * 24)];
const QUESTIONS: [(&str, Question); 4] = [
    ("top functions", Question::Top),
    ("those of half of the pods", Question::TopOfPods),
    ("the page's graph", Question::Graph),
    ("a series by pod", Question::Series),
];
const ROUNDS: usize = 3;

fn main() -> Result<()> {
    let longest = RANGES.iter().position(|(name, _)| env::args().any(|word| word == *name));
    let ranges = &RANGES[..=longest.unwrap_or(RANGES.len() - 1)];
    let place = tempfile::tempdir()?;
    let data = env::var_os("CAIRN_BENCH_DATA").map_or(place.path().join("data"), PathBuf::from);
    if !data.exists() {
        history::generate(&data, HOUR * ranges[ranges.len() - 1].1)?;
    }
    history::roll_up(&data)?;
    let older = env::var_os("CAIRN_OLD").map(|binary| {
        let copy = place.path().join("older");
        history::copy_last_hour(&data, &copy).and_then(|()| Agent::start(binary, &copy))
    });
    let older = older.transpose()?;
    let binary = env::var_os("CAIRN").unwrap_or(env!("CARGO_BIN_EXE_cairn").into());
    let agent = Agent::start(binary, &data)?;
    let [at_start, _] = agent.memory()?;
    for (name, question) in QUESTIONS {
        println!("{name}: median (range) of {ROUNDS} rounds");
        race(&agent, older.as_ref(), question, ranges)?;
    }
    let [after, peak] = agent.memory()?;
    println!("resident MiB: {at_start:.1} at the start, {peak:.1} at most, {after:.1} afterwards");
    for &(name, hours) in ranges {
        let (_, summed) = agent.ask(Question::Top, HOUR * hours)?;
        let (_, matched) = agent.ask(Question::TopOfAllPods, HOUR * hours)?;
        ensure!(are_alike(&summed, &matched), "the {name}'s tables differ:\n{summed}{matched}");
    }
    Ok(())
}

/// Times each of `ranges` in turns with the older agent's hour, and checks the answers.
fn race(
    agent: &Agent,
    older: Option<&Agent>,
    question: Question,
    ranges: &[(&str, u32)],
) -> Result<()> {
    // The series of an hour is not what the older one is known by.
    let yardstick = if question == Question::Series { Question::Top } else { question };
    let (mut rounds, mut older_rounds) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let theirs = older.map(|it| it.ask(yardstick, HOUR)).transpose()?;
        let mut round = Vec::new();
        for &(name, hours) in ranges {
            let (seconds, answer) = agent.ask(question, HOUR * hours)?;
            if matches!(question, Question::Graph | Question::Series) {
                let samples = serde_json::from_str::<serde_json::Value>(&answer)?["samples"].take();
                ensure!(
                    samples == hours * 3600 * host::SAMPLES_PER_SECOND,
                    "the {name} is not whole"
                );
            } else if let Some((_, theirs)) = theirs.as_ref().filter(|_| hours == 1) {
                ensure!(are_alike(&answer, theirs), "{answer}{theirs}");
            }
            round.push(seconds);
        }
        rounds.push(round);
        older_rounds.extend(theirs.map(|(seconds, _)| seconds));
    }
    if older.is_some() {
        println!("  the older cairn's hour  {:.2} s", Spread::of(older_rounds.clone()));
    }
    for (at, (name, _)) in ranges.iter().enumerate() {
        print!("  {name:24}{:.2} s", Spread::of(rounds.iter().map(|round| round[at])));
        if older.is_some() {
            let ratios = rounds.iter().zip(&older_rounds).map(|(round, older)| round[at] / older);
            print!(", over that {:.2}", Spread::of(ratios));
        }
        println!();
    }
    Ok(())
}

fn are_alike(table: &str, other: &str) -> bool {
    shares(table).len() > 10 && shares(table) == shares(other)
}

/// The words of each row of a table of functions.
fn shares(table: &str) -> Vec<Vec<&str>> {
    let rows = table.lines().filter(|line| line.contains("::"));
    rows.map(|row| row.split_whitespace().collect()).collect()
}
