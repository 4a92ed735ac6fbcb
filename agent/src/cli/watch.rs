//! `cairn watch`: prints an agent's samples as they are taken.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    process::ExitCode,
    time::SystemTime,
};

use anyhow::{Context, anyhow};
use cairn_proto::v1;
use serde::Serialize;

use super::connection::{ConnectionArgs, block_on, reason};
use crate::{
    export::{folded, json, json::FrameObject, text::rfc3339},
    profile::{Frame, Labels, Matcher},
};

/// The flags of `cairn watch`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionArgs,

    /// Only samples that match all of these: LABEL=VALUE, or with !=, =~ or !~
    #[arg(long = "where", value_name = "MATCHER", num_args = 1..)]
    matchers: Vec<Matcher>,

    /// How to print each sample's line
    #[arg(long, value_enum, ignore_case = true, default_value = "folded")]
    format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Folded,
    Json,
}

#[derive(Serialize)]
struct SampleObject<'a> {
    time: Option<String>,
    cpu_nanoseconds: u64,
    labels: &'a BTreeMap<String, String>,
    frames: Vec<FrameObject<'a>>,
    incomplete: Option<&'a str>,
}

/// Runs until it is interrupted, or the agent stops.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    block_on(watch(args)).map(|()| ExitCode::SUCCESS)
}

async fn watch(args: Args) -> anyhow::Result<()> {
    let request = v1::WatchRequest {
        profile_type: v1::ProfileType::Cpu.into(),
        matchers: args.matchers.iter().map(Matcher::to_string).collect(),
    };
    let mut stream = args.connection.call(async |client| client.watch(request).await).await?;
    let lost = |status| {
        let server = &args.connection.server;
        anyhow!("lost the agent at {server}: {}. See its log", reason(&status))
    };
    while let Some(message) = stream.message().await.map_err(lost)? {
        if message.samples_missed > 0 {
            let missed = message.samples_missed;
            note(&format!("missed {missed} samples: the output is read too slowly"));
        }
        // One write of whole lines, so that a signal does not leave half of one in a file.
        let mut lines = Vec::new();
        for sample in message.samples {
            write_sample(sample, args.format, &mut lines)?;
        }
        io::stdout().write_all(&lines).context("cannot write to stdout")?;
    }
    note("the agent has stopped");
    Ok(())
}

fn write_sample(sample: v1::Sample, format: Format, out: &mut dyn Write) -> io::Result<()> {
    let frames: Vec<Frame> = sample.frames.into_iter().map(Frame::from).collect();
    let incomplete = Some(sample.incomplete.as_str()).filter(|reason| !reason.is_empty());
    match format {
        Format::Folded => {
            let comm = sample.labels.get(Labels::COMM).map_or("", String::as_str);
            writeln!(out, "{} 1", folded::line(comm, incomplete, &frames))
        }
        Format::Json => {
            let object = SampleObject {
                time: sample.time.and_then(|time| rfc3339(SystemTime::try_from(time).ok()?)),
                cpu_nanoseconds: sample.cpu_nanoseconds,
                labels: &sample.labels,
                frames: frames.iter().map(FrameObject::from).collect(),
                incomplete,
            };
            json::write_line(&object, out)
        }
    }
}

fn note(text: &str) {
    // A closed stderr is no reason to stop the samples.
    let _ = writeln!(io::stderr(), "cairn: {text}");
}
