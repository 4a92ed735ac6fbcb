//! Writes a profile out, with one file for each format, and reads [`saved`] ones back.
//!
//! It never knows whether a profile was recorded, stored or fetched.
#![forbid(unsafe_code)]

pub mod answers;
pub mod chart;
mod difference;
mod file;
mod firefox;
pub mod folded;
mod html;
pub mod json;
mod named;
mod nodes;
mod pprof;
mod replacement;
mod resident;
pub mod saved;
pub mod source;
pub mod summary;
mod svg;
mod table;
pub mod text;
pub mod top;
pub mod tree;
pub mod value;
pub mod viewer;

use std::{
    io::{self, Write},
    path::Path,
};

use cairn_profile::Profile;

use self::source::SourceFinder;
pub use self::{file::PendingFile, table::TableOptions};

/// A way to write a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProfileFormat {
    /// A table of the hottest functions.
    Top,
    /// One line per stack.
    Folded,
    /// The gzipped protocol buffer that `go tool pprof` reads.
    Pprof,
    /// A flame graph.
    Svg,
    /// The web page's viewer with the profile in it, as one file.
    Html,
    /// The whole profile as one JSON object.
    Json,
    /// The source of the hottest functions, with their time by line.
    Source,
    /// Each thread's samples in time, for the Firefox Profiler.
    Firefox,
}

/// What some formats can be told.
#[derive(Clone, Copy, Default)]
pub struct FormatOptions<'a> {
    /// What the tables show.
    pub tables: TableOptions,
    /// Where source files are, if the user has said so.
    pub sources: Option<&'a SourceFinder>,
}

impl ProfileFormat {
    /// Every format.
    pub const ALL: [Self; 8] = [
        Self::Top,
        Self::Folded,
        Self::Pprof,
        Self::Svg,
        Self::Html,
        Self::Json,
        Self::Source,
        Self::Firefox,
    ];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Top => "top",
            Self::Folded => "folded",
            Self::Pprof => "pprof",
            Self::Svg => "svg",
            Self::Html => "html",
            Self::Json => "json",
            Self::Source => "source",
            Self::Firefox => "firefox",
        }
    }

    /// The format of this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// The format that a file's name ends in, in any letter case.
    pub fn from_extension(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let extensions = [
            (".folded", Self::Folded),
            (".pb.gz", Self::Pprof),
            (".pprof", Self::Pprof),
            (".svg", Self::Svg),
            (".html", Self::Html),
            (".htm", Self::Html),
            (".firefox.json", Self::Firefox),
            (".json", Self::Json),
        ];
        extensions.into_iter().find(|(end, _)| name.ends_with(end)).map(|(_, format)| format)
    }

    /// Whether it is text for people, who can tell it from what is printed around it.
    pub fn is_for_reading(self) -> bool {
        matches!(self, Self::Top | Self::Source)
    }

    /// Writes `profile` to `out`, which should be buffered.
    pub fn write(self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        self.write_with(profile, FormatOptions::default(), out)
    }

    /// The same, with options.
    pub fn write_with(
        self,
        profile: &Profile,
        options: FormatOptions,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        // Files for programs keep each name as it was sampled.
        let is_for_people = matches!(self, Self::Top | Self::Source | Self::Svg);
        let lined_up = is_for_people.then(|| profile.lined_up()).flatten();
        let profile = lined_up.as_ref().unwrap_or(profile);
        match self {
            Self::Top => top::write(profile, options.tables, out),
            Self::Html => html::write(profile, options.sources, out),
            Self::Folded => folded::write(profile, out),
            Self::Pprof => pprof::write(profile, out),
            Self::Svg => svg::write(profile, out),
            Self::Json => json::write(profile, out),
            Self::Source => source::write(profile, options.tables, options.sources, out),
            Self::Firefox => firefox::write(profile, out),
        }
    }
}
