//! A flame graph, drawn by inferno.

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher,
    io::{self, Write},
};

use cairn_profile::{Frame, FrameKind, FunctionIndex, Profile};
use inferno::flamegraph::{
    self, Options, TextTruncateDirection,
    color::{BackgroundColor, Color, PaletteMap},
};

use super::{folded, summary};

/// Writes the graph of `profile`.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    if profile.summary.total.samples == 0 {
        return write_empty(profile, out);
    }
    let mut text = Vec::new();
    let names = frame_names(profile);
    let compares = profile.base.is_some() && !profile.has_empty_base();
    folded::write_with(profile, names.iter().cloned(), compares, &mut text)?;
    let text = String::from_utf8(text).map_err(io::Error::other)?;
    let stacks = text.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0));
    // The colours of a difference tell the change.
    let mut palette = (!compares).then(|| palette(profile, &names, stacks));

    let mut options = Options::default();
    // inferno sorts whole lines, which puts `f2` between `f` and `f;g` and so cuts `f` in two.
    // As a "flame chart" it keeps the order given, reversed.
    options.flame_chart = true;
    options.title = summary::title(profile);
    options.subtitle = Some(subtitle(profile));
    options.count_name = profile.summary.profile_type.folded_unit().0.into();
    options.palette_map = palette.as_mut();
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    flamegraph::from_lines(&mut options, text.lines().rev(), out)
}

fn subtitle(profile: &Profile) -> String {
    Vec::from_iter(summary::totals(profile).into_iter().chain([summary::line(&profile.summary)]))
        .join(". ")
}

/// The text of each frame. Neighbours with one text are drawn as one box, so namesakes that have
/// the same callers also get their places.
fn frame_names(profile: &Profile) -> Vec<String> {
    let FunctionIndex { all, of_frame } = FunctionIndex::of(profile);
    let name = |number: u32, place: &str| {
        let function = &all[number as usize];
        let name = function.title();
        let name = if place.is_empty() { name.into_owned() } else { format!("{name} ({place})") };
        folded::text(&name) + function.kind.mark(function.inlined)
    };
    let hasher = foldhash::quality::RandomState::default();
    let hashes = Vec::from_iter((0..all.len() as u32).map(|it| hasher.hash_one(name(it, ""))));
    let (mut first_of_name, mut shared_names) = (HashMap::new(), HashSet::new());
    for &number in &of_frame {
        if *first_of_name.entry(hashes[number as usize]).or_insert(number) != number {
            shared_names.insert(hashes[number as usize]);
        }
    }
    let has_namesake = Vec::from_iter(hashes.iter().map(|hash| shared_names.contains(hash)));
    let heads =
        profile.label_sets().iter().map(|it| hasher.hash_one(folded::head(&profile.group_by, it)));
    let heads: Vec<_> = heads.collect();
    let (mut first_at_path, mut needs_place) = (HashMap::new(), vec![false; all.len()]);
    for entry in profile.entries() {
        let mut path = heads[entry.label_set as usize];
        for number in
            entry.frames.to_vec().into_iter().map(|frame| of_frame[frame as usize] as usize)
        {
            path = hasher.hash_one((path, hashes[number]));
            if has_namesake[number]
                && let first = *first_at_path.entry(path).or_insert(number)
                && first != number
            {
                (needs_place[first], needs_place[number]) = (true, true);
            }
        }
    }
    let place =
        |number: usize| if needs_place[number] { all[number].place() } else { String::new() };
    of_frame.iter().map(|&number| name(number, &place(number as usize))).collect()
}

/// inferno takes an empty profile for an error.
fn write_empty(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60">
<rect width="100%" height="100%" fill="rgb(248,248,248)"/>
<text x="50%" y="34" text-anchor="middle" font-family="monospace">{}</text>
</svg>"#,
        subtitle(profile)
    )
}

fn palette<'a>(
    profile: &Profile,
    names: &[String],
    lines: impl Iterator<Item = &'a str>,
) -> PaletteMap {
    const PROCESS: Color = Color { r: 190, g: 195, b: 205 };
    const INCOMPLETE: Color = Color { r: 215, g: 130, b: 230 };
    let mut palette = PaletteMap::default();
    // The frame under all others has no name.
    palette.insert("", PROCESS);
    for name in lines.flat_map(|line| line.split(';')).collect::<HashSet<_>>() {
        palette.insert(name, if name.starts_with("[incomplete: ") { INCOMPLETE } else { PROCESS });
    }
    // Colours go by name, so a function wins over a process of the same name.
    for (frame, name) in profile.frames().iter().zip(names) {
        palette.insert(name, colour(frame, name));
    }
    palette
}

/// A hue for the frame's kind, in a shade that tells neighbours apart and is the same in each run.
fn colour(frame: &Frame, name: &str) -> Color {
    let shade = (foldhash::quality::FixedState::default().hash_one(name) % 48) as u8;
    let (r, g, b) = match frame.kind {
        _ if frame.inlined => (90 + shade, 195 + shade / 2, 215),
        FrameKind::Native => (240, 100 + shade, 85 + shade / 2),
        FrameKind::Kernel => (245, 160 + shade, 50),
        FrameKind::Jit => (100 + shade, 205, 90 + shade),
        FrameKind::Go => (120 + shade / 2, 140 + shade, 245),
        FrameKind::Python => (225 + shade / 2, 215 + shade / 2, 70 + shade),
        FrameKind::Java => (70 + shade, 200, 150 + shade / 2),
        FrameKind::JavaScript => (195 + shade / 2, 140 + shade, 230),
        FrameKind::Ruby => (235, 125 + shade, 175 + shade / 2),
        FrameKind::Php => (150 + shade / 2, 165 + shade, 205),
        FrameKind::DotNet => (160 + shade, 200 + shade / 2, 100),
    };
    Color { r, g, b }
}
