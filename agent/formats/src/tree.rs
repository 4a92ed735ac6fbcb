//! A profile as the call tree that the viewer draws.

use std::borrow::Cow;

use cairn_profile::{Dictionary, FunctionIndex, FunctionKey, LabelSet, Labels, Profile, StackTree};
use foldhash::HashMap;
use serde::Serialize;

use super::{
    folded::{incomplete_frame, or_unknown},
    named::Top,
    nodes::Nodes,
    source::{Listing, Listings, SourceFinder},
    summary::{self, ComparisonObject, SummaryObject},
    text::rfc3339,
};

/// Beyond this, the lightest subtrees of each node become one `[omitted]` child.
const MAX_NODES: usize = 500_000;
/// Beyond these, the lighter functions have no lines, and no source.
const MAX_LINES: usize = 100_000;
const MAX_SOURCES: usize = 1000;

/// The JSON object that the viewer takes.
#[derive(Serialize)]
pub struct Tree<'a> {
    title: String,
    profile_type: &'static str,
    #[serde(flatten)]
    summary: SummaryObject<'a>,
    #[serde(flatten)]
    comparison: ComparisonObject<'a>,
    /// What a download has to ask for, to hold the same samples.
    stored: Option<String>,
    group_by: &'a [String],
    functions: Vec<FunctionObject<'a>>,
    nodes: Nodes,
    /// The lines of functions, by their places in `functions`.
    listings: Vec<(u32, Vec<Listing<'a>>)>,
    /// How many subtrees were left out.
    frames_omitted: usize,
    /// If it has waits of threads that have no work, the tree of the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    without_idle: Option<Box<Tree<'a>>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct FunctionObject<'a> {
    name: Cow<'a, str>,
    kind: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    #[serde(skip_serializing_if = "str::is_empty")]
    module: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: Cow<'a, str>,
    /// Only where `module` does not tell it from a namesake.
    #[serde(skip_serializing_if = "str::is_empty")]
    place: String,
}

/// Hands the tree of `profile` to `use_tree`.
pub fn with<T>(
    profile: &Profile,
    sources: Option<&SourceFinder>,
    use_tree: impl FnOnce(Tree) -> T,
) -> T {
    let lined_up = profile.lined_up();
    let profile = lined_up.as_ref().unwrap_or(profile);
    let rest = profile.without_idle();
    let limit = if rest.is_some() { MAX_NODES / 2 } else { MAX_NODES };
    let without_idle = rest.as_ref().map(|it| Tree::within(limit, it, sources).into());
    use_tree(Tree { without_idle, ..Tree::within(limit, profile, sources) })
}

impl<'a> Tree<'a> {
    fn within(limit: usize, profile: &'a Profile, sources: Option<&SourceFinder>) -> Self {
        let (mut names, functions) = (Dictionary::default(), FunctionIndex::of(profile));
        let (heads, tops) = heads(profile, &mut names);
        let numbers = function_names(&functions, &mut names);
        let frames = Vec::from_iter(functions.of_frame.iter().map(|it| numbers[it]));
        let (mut all, mut lines) = (Listings::of(profile, &functions), 0);
        let listings = all.heaviest().into_iter().enumerate().map_while(|(rank, function)| {
            let listings = all.take(function, sources.filter(|_| rank < MAX_SOURCES));
            lines += listings.iter().map(|it| it.rows.len()).sum::<usize>();
            (lines <= MAX_LINES).then(|| (numbers[&function], listings))
        });
        let listings = listings.collect();
        let profile_type = profile.summary.profile_type;
        let omitted = || names.index(FunctionObject::of("[omitted]", "label"));
        let (nodes, frames_omitted) = Nodes::of(profile, (&heads, &tops, &frames), limit, omitted);
        Self {
            title: summary::title(profile),
            profile_type: profile_type.as_str(),
            summary: (&profile.summary).into(),
            comparison: profile.into(),
            stored: profile.summary.stored.and_then(rfc3339),
            group_by: &profile.group_by,
            functions: names.into_values(),
            nodes,
            listings,
            frames_omitted,
            without_idle: None,
        }
    }
}

impl<'a> FunctionObject<'a> {
    fn of(name: impl Into<Cow<'a, str>>, kind: &'static str) -> Self {
        Self {
            name: name.into(),
            kind,
            inlined: false,
            module: "",
            file: "".into(),
            place: String::new(),
        }
    }
}

/// The tree of what stands above the frames, and each label set's place in it.
fn heads<'a>(
    profile: &'a Profile,
    names: &mut Dictionary<FunctionObject<'a>>,
) -> (StackTree, Vec<Top>) {
    let mut heads = StackTree::default();
    let tops = profile.label_sets().iter().map(|LabelSet { labels, incomplete }| {
        let groups = profile.group_by.iter().filter(|name| *name != Labels::COMM);
        let groups =
            groups.map(|name| FunctionObject::of(format!("{name}={}", labels.get(name)), "label"));
        let process = FunctionObject::of(or_unknown(labels.get(Labels::COMM)), "process");
        let head = heads.stack(groups.chain([process]).map(|name| names.index(name)));
        let reason = incomplete.as_deref().map(incomplete_frame);
        (head, reason.map(|it| names.index(FunctionObject::of(it, "incomplete"))))
    });
    let tops = tops.collect();
    (heads, tops)
}

/// The name of each function that has frames, by its number.
fn function_names<'a>(
    FunctionIndex { all, of_frame }: &FunctionIndex<'a>,
    names: &mut Dictionary<FunctionObject<'a>>,
) -> HashMap<u32, u32> {
    let mut numbers = HashMap::default();
    for &number in of_frame {
        numbers.entry(number).or_insert_with(|| {
            let function = &all[number as usize];
            let place = if function.file_end.is_empty() { String::new() } else { function.place() };
            let FunctionKey { kind, inlined, module, file, .. } = function.clone();
            let plain = FunctionObject::of(function.title(), kind.as_str());
            names.index(FunctionObject { inlined, module, file, place, ..plain })
        });
    }
    numbers
}

#[cfg(test)]
mod tests {
    use cairn_profile::{Frame, FrameKind, Weight};

    use super::*;

    #[test]
    fn past_the_limit_the_lightest_subtrees_are_omitted_and_no_time_is() {
        let mut profile = Profile::default();
        let label_set = profile.label_set(LabelSet::default());
        for (path, samples) in [("ab", 9), ("a", 4), ("acd", 2), ("ae", 1)] {
            let frames = path.chars().map(|name| Frame::new(name.to_string(), FrameKind::Native));
            let frames: Vec<_> = frames.map(|frame| profile.frame(frame.into())).collect();
            let stack = profile.stack(&frames);
            profile.weigh(label_set, stack, Weight::of(samples, 10).into());
        }
        let tree = Tree::within(3, &profile, None);
        let names: Vec<_> =
            tree.nodes.function.iter().map(|&it| &tree.functions[it as usize].name).collect();
        assert_eq!(names, ["[unknown]", "a", "b", "[omitted]"]);
        assert_eq!((tree.nodes.parent, tree.nodes.samples), (vec![-1, 0, 1, 1], vec![0, 4, 9, 3]));
        assert_eq!(tree.frames_omitted, 2);
    }
}
