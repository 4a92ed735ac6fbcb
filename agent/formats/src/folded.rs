//! Folded stacks: `comm;root;...;leaf COUNT`.

use std::io::{self, Write};

use cairn_profile::{
    Dictionary, Frame, FunctionIndex, LabelSet, Labels, Profile, ROOT, Step, Weights,
};
use foldhash::HashMap;

use super::{
    named::{Group, groups},
    text::{printable, push_escaped},
};

/// Writes one line for each distinct text, sorted frame by frame.
///
/// A line of a difference has two counts, as flame graph tools take them: the scaled base's, and
/// the selection's.
pub(super) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // The two sides may have been built in different directories.
    let lines = (profile.by_line && profile.base.is_some()).then(|| FunctionIndex::of(profile));
    let frames = profile.frames().iter().enumerate().map(|(at, frame)| match &lines {
        Some(it) => {
            text(&it.all[it.of_frame[at] as usize].title()) + frame.kind.mark(frame.inlined)
        }
        None => frame_text(frame, profile.by_line),
    });
    write_with(profile, frames, profile.base.is_some(), out)
}

/// The same, with a text for each of the profile's frames.
pub(super) fn write_with(
    profile: &Profile,
    frames: impl Iterator<Item = String>,
    with_base: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut texts = Dictionary::<String>::default();
    let heads = profile.label_sets().iter().map(|label_set| {
        let head = head(&profile.group_by, label_set).into_iter();
        let mut head = Vec::from_iter(head.map(|text| texts.index(text)));
        let mark = head.pop_if(|_| label_set.incomplete.is_some());
        (head, mark)
    });
    let heads = Vec::from_iter(heads);
    let frames: Vec<_> = frames.map(|text| texts.index(text)).collect();
    let (texts, ranks) = (texts.values(), ranks(texts.values()));
    let ranked = |head: &[u32]| Vec::from_iter(head.iter().map(|text| ranks[*text as usize]));
    let mut sorted = Vec::from_iter(heads.iter().map(|(head, _)| (ranked(head), head)));
    sorted.sort_unstable();
    let tops = heads.iter().map(|(head, mark)| {
        let own = ranked(head);
        (sorted.partition_point(|(other, _)| *other < own) as u32, *mark)
    });

    let mut line = String::new();
    for Group { head, tree, entries } in groups(profile, &Vec::from_iter(tops), &frames) {
        let mut sums = HashMap::<_, Weights>::default();
        for (entry, node) in entries {
            *sums.entry(node).or_default() += profile.entry(entry).weights;
        }
        let (nodes, mut path) = (tree.nodes(), sorted[head as usize].1.clone());
        let mut write_line = |path: &[u32], node| {
            let Some(weights) = sums.get(&node) else { return Ok(()) };
            join(path.iter().map(|text| texts[*text as usize].as_str()), &mut line);
            out.write_all(line.as_bytes())?;
            if with_base {
                write!(
                    out,
                    " {}",
                    profile.folded_count(weights.base.scaled(profile.base_scale()))
                )?;
            }
            writeln!(out, " {}", profile.folded_count(weights.selected))
        };
        write_line(&path, ROOT)?;
        let mut order = Vec::from_iter(1..nodes.len() as u32);
        order.sort_unstable_by_key(|node| ranks[nodes[*node as usize].1 as usize]);
        for step in tree.walk(order.into_iter()) {
            match step {
                Step::Enter(node) => {
                    path.push(nodes[node as usize].1);
                    write_line(&path, node)?;
                }
                Step::Leave(_) => drop(path.pop()),
            }
        }
    }
    Ok(())
}

/// A line without its count. `incomplete` is the word of a reason.
pub fn line<'a>(
    comm: &str,
    incomplete: Option<&str>,
    frames: impl IntoIterator<Item = &'a Frame>,
) -> String {
    let labels = Labels::from_iter([(Labels::COMM, comm)]).into();
    let mut texts = head(&[], &LabelSet { labels, incomplete: incomplete.map(Into::into) });
    texts.extend(frames.into_iter().map(|frame| frame_text(frame, false)));
    let mut line = String::new();
    join(texts.iter().map(String::as_str), &mut line);
    line
}

/// The place of each text in sorted order.
fn ranks(texts: &[String]) -> Vec<u32> {
    let mut order: Vec<_> = (0..texts.len()).collect();
    order.sort_unstable_by_key(|&index| &texts[index]);
    let mut ranks = vec![0; texts.len()];
    order.into_iter().zip(0..).for_each(|(index, rank)| ranks[index] = rank);
    ranks
}

/// What stands before the frames: the labels that it is grouped by, the process, and the reason.
pub(super) fn head(group_by: &[String], label_set: &LabelSet) -> Vec<String> {
    let names = group_by.iter().filter(|name| *name != Labels::COMM);
    let labels = names.map(|name| text(&format!("{name}={}", label_set.labels.get(name))));
    let reason = label_set.incomplete.as_deref().map(|reason| text(&incomplete_frame(reason)));
    let comm = or_unknown(label_set.labels.get(Labels::COMM));
    // Readers trim a line, and skip one that starts like a comment.
    let mut process = String::new();
    let mut rest = comm.chars();
    match rest.next() {
        Some(first) if first == '#' || first.is_whitespace() => {
            push_escaped(&mut process, first);
            process += &text(rest.as_str());
        }
        _ => process = text(comm),
    }
    labels.chain([process]).chain(reason).collect()
}

fn frame_text(frame: &Frame, by_line: bool) -> String {
    text(&frame.title(by_line)) + frame.kind.mark(frame.inlined)
}

fn join<'a>(texts: impl Iterator<Item = &'a str>, line: &mut String) {
    line.clear();
    texts.for_each(|text| line.extend([text, ";"]));
    line.pop();
    // Readers take `name 2 7` for the two counts of a difference.
    let before_digits = line.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if let Some((at, space)) = before_digits.char_indices().next_back()
        && space.is_whitespace()
    {
        let mut escaped = String::new();
        push_escaped(&mut escaped, space);
        line.replace_range(at..at + space.len_utf8(), &escaped);
    }
}

/// The name of the frame that stands in for a missing root.
pub fn incomplete_frame(reason: &str) -> String {
    format!("[incomplete: {reason}]")
}

pub(super) fn or_unknown(name: &str) -> &str {
    if name.is_empty() { "[unknown]" } else { name }
}

pub(super) fn text(name: &str) -> String {
    // The format has no quoting, and Rust's `[u8; 4]` is common enough to keep readable.
    printable(name).replace(';', ":")
}
