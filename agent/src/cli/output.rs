//! `-o` and `--format`: where a profile goes, and as what.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use cairn_formats::{
    FormatOptions, PendingFile, ProfileFormat, TableOptions, source::SourceFinder, summary, top,
};
use cairn_profile::{Labels, Matcher, Profile, Ranking};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Usage, files::FileArgs, print::note};

/// The flags of the commands that write a profile.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct OutputArgs {
    /// Write to FILE, or to stdout for "-". Its extension picks the format: .html, .svg, .pb.gz,
    /// .folded, .json or .firefox.json
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The format, whatever the extension [default: top, without -o]
    #[arg(long, ignore_case = true, value_parser = format_names())]
    pub format: Option<String>,

    /// The most rows in each table of the top format, or functions in the source format; 0 for all
    /// [default: 30, or 10 functions]
    #[arg(long, value_name = "ROWS")]
    pub limit: Option<usize>,

    /// In the top and source formats, also show the waits of threads that have no work. Other formats always have them
    #[arg(long)]
    pub idle: bool,

    /// Keep the lines of a function apart, as "name FILE:LINE". JSON and pprof always have lines
    #[arg(long)]
    pub lines: bool,

    /// Debug files and source.
    #[command(flatten)]
    pub files: FileArgs,
}

/// A destination that is known to be writable, and its format.
pub struct Output {
    format: ProfileFormat,
    tables: TableOptions,
    by_line: bool,
    sources: Option<SourceFinder>,
    file: Option<PendingFile>,
    ranking: Option<Ranking>,
}

fn format_names() -> impl TypedValueParser<Value = String> {
    PossibleValuesParser::new(ProfileFormat::ALL.map(ProfileFormat::name))
}

impl OutputArgs {
    /// Checks the format and the destination, so that no recording is made in vain.
    ///
    /// `owner` is the user and group to give the file to.
    pub fn prepare(&self, owner: Option<(u32, u32)>) -> anyhow::Result<Output> {
        let format = self.chosen_format()?;
        let file = self.file().map(|path| PendingFile::create(path, owner)).transpose()?;
        let terminal =
            file.as_ref().map_or_else(|| io::stdout().is_terminal(), PendingFile::is_terminal);
        if format == ProfileFormat::Pprof && terminal {
            let message = "cannot write pprof to a terminal: it is binary. Use -o FILE.pb.gz";
            return Err(Usage(message.into()).into());
        }
        let rows = self.limit.map(|rows| if rows == 0 { usize::MAX } else { rows });
        let tables = TableOptions { rows, with_idle: self.idle };
        Ok(Output {
            format,
            tables,
            by_line: self.lines,
            sources: self.files.sources()?,
            file,
            ranking: None,
        })
    }

    /// Whoever asks for a kind of wait or a function wants it, idle or not.
    pub fn show_idle_for(&mut self, matchers: &[Matcher], has_function: bool) {
        self.idle |= has_function
            || matchers.iter().any(|it| it.label() == Labels::WAITING_FOR && !it.is_negated());
    }

    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| path.as_os_str() != "-")
    }

    fn chosen_format(&self) -> Result<ProfileFormat, Usage> {
        if let Some(format) = self.format.as_deref().and_then(ProfileFormat::from_name) {
            return Ok(format);
        }
        let Some(path) = self.file() else { return Ok(ProfileFormat::Top) };
        if ["/dev/null", "/dev/stdout", "/dev/stderr"].map(Path::new).contains(&path) {
            return Ok(ProfileFormat::Top);
        }
        ProfileFormat::from_extension(path).ok_or_else(|| {
            Usage(format!(
                "cannot write {}: its extension names no known format. \
                 Use .html, .svg, .pb.gz, .folded or .json, or give --format",
                path.display()
            ))
        })
    }
}

impl Output {
    /// The file as the user named it, or `None` for stdout.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(PendingFile::path)
    }

    /// The format that will be written.
    pub fn format(&self) -> ProfileFormat {
        self.format
    }

    /// If it is a table of whole functions, the most rows of that.
    pub fn rows_of_functions(&self) -> Option<usize> {
        let is_table = self.format == ProfileFormat::Top && !self.by_line;
        is_table.then(|| self.tables.rows.unwrap_or(top::ROWS))
    }

    /// The same with those rows, if an agent has made them.
    pub fn with_ranking(self, ranking: Option<Ranking>) -> Self {
        Self { ranking, ..self }
    }

    /// Writes the profile, and says on stderr what it holds unless that was on stdout.
    pub fn write_and_tell(self, profile: &mut Profile) -> anyhow::Result<()> {
        let is_told = self.format.is_for_reading() && self.file.is_none();
        let path = self.path().map(|path| path.display().to_string());
        self.write(profile)?;
        summary::lines(profile).iter().filter(|_| !is_told).for_each(|line| note(line));
        path.iter().for_each(|path| note(&format!("wrote {path}")));
        Ok(())
    }

    /// Writes the profile.
    pub fn write(self, profile: &mut Profile) -> anyhow::Result<()> {
        profile.by_line = self.by_line;
        let options = FormatOptions { tables: self.tables, sources: self.sources.as_ref() };
        let write = |out: &mut dyn Write| match &self.ranking {
            Some(ranking) => top::write_ranked(profile, ranking, out),
            None => self.format.write_with(profile, options, out),
        };
        if let Some(file) = self.file {
            return file.finish(write);
        }
        let mut out = BufWriter::new(io::stdout().lock());
        let written = write(&mut out).and_then(|()| out.flush());
        written.context("cannot write to stdout")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(output: Option<&str>, format: Option<&str>) -> Result<ProfileFormat, Usage> {
        OutputArgs {
            output: output.map(Into::into),
            format: format.map(Into::into),
            ..Default::default()
        }
        .chosen_format()
    }

    #[test]
    fn the_extension_picks_in_any_case_unless_a_format_is_given() {
        assert_eq!(choose(Some("a.b/CPU.Pb.GZ"), None).unwrap(), ProfileFormat::Pprof);
        assert_eq!(choose(Some("x.SVG"), None).unwrap(), ProfileFormat::Svg);
        assert_eq!(choose(Some("x.svg"), Some("Folded")).unwrap(), ProfileFormat::Folded);
        assert_eq!(choose(Some("x.HTML"), None).unwrap(), ProfileFormat::Html);
        assert_eq!(choose(Some("-"), None).unwrap(), ProfileFormat::Top);
        assert_eq!(choose(None, None).unwrap(), ProfileFormat::Top);
    }

    #[test]
    fn an_unknown_type_is_a_wrong_call() {
        assert!(choose(Some("x.png"), None).unwrap_err().0.contains("x.png"));
    }
}
