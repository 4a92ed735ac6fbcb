//! `cairn query`: the profile of a stored range, or a difference.

use std::{process::ExitCode, time::SystemTime};

use cairn_formats::ProfileFormat;
use cairn_profile::{Labels, ProfileType};
use cairn_proto::v1::QueryFormat;
use cairn_serve::{
    client::Rankable,
    question::{self, ComparisonArgs, SelectionArgs},
};

use super::{
    Usage, ask::ask, connection::ConnectionArgs, debuginfod::DebuginfodArgs, files::FileArgs,
    output::OutputArgs, print::note_if_empty,
};

/// The flags of `cairn query`.
#[derive(Debug, clap::Args)]
pub struct QueryArgs {
    /// Keep samples apart by these labels, and show the share of each
    #[arg(long, value_name = "LABEL", num_args = 1..)]
    by: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    debuginfod: DebuginfodArgs,

    #[command(flatten)]
    question: SelectionArgs,

    #[command(flatten)]
    comparison: ComparisonArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

/// Writes the profile.
pub fn run(mut args: QueryArgs) -> anyhow::Result<ExitCode> {
    let mut request =
        args.question.query(&args.comparison, &args.by, SystemTime::now()).map_err(Usage)?;
    if request.base.is_none() && args.comparison.normalize.is_some() {
        let message =
            "--normalize has no base to scale. Give --base-since, --base-until or --base-where";
        return Err(Usage(message.into()).into());
    }
    let matchers = question::matchers(&args.question.matchers).map_err(Usage)?;
    args.output.show_idle_for(&matchers, args.question.function.is_some());
    let namer = args.output.files.namer(args.debuginfod.client()?, FileArgs::PATIENCE)?;
    let output = args.output.prepare(None)?;
    // A saved file may get its debug files later still.
    request.with_addresses = matches!(output.format(), ProfileFormat::Json | ProfileFormat::Pprof);
    if output.format() == ProfileFormat::Firefox {
        if request.base.is_some() {
            return Err(Usage(
                "the firefox format cannot show a difference. Leave out the base".into(),
            )
            .into());
        }
        request.with_moments = true;
        request
            .group_by
            .extend([Labels::HOST, Labels::PID, Labels::TID, Labels::THREAD].map(String::from));
    }
    // The other types' tables have places, and a difference has its builds lined up: both need the stacks.
    let is_plain = args.question.profile_type == ProfileType::Cpu && request.base.is_none();
    let rows = output.rows_of_functions().filter(|_| is_plain);
    request.limit = rows.map_or(0, |rows| rows.try_into().unwrap_or(u32::MAX));
    request.set_format(if rows.is_some() { QueryFormat::Top } else { QueryFormat::Stacks });
    ask(&args.connection, (Rankable(request), namer.as_ref()), |answer| {
        let profile = &mut answer.profile;
        output.with_ranking(answer.ranking.take()).write_and_tell(profile)?;
        note_if_empty("selection", &profile.summary);
        profile.base.iter().for_each(|base| note_if_empty("base", &base.summary));
        Ok(())
    })
}
