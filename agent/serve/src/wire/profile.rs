//! A profile as the messages of `Query`, and back.

use std::{io, sync::Arc};

use cairn_formats::ProfileFormat;
use cairn_profile::{
    Base, LabelSet, Moment, Normalization, Profile, ROOT, Ranking, TreeCopier, Weights,
};
use cairn_proto::v1::{self, QueryFormat};

use super::{
    MessageWriter, frame, frame_from, ranking,
    summary::{TEXT_BYTES, labels, labels_from, summary, summary_from, weight, weight_from},
};

type Response = v1::QueryResponse;

/// With more, one stack could fill a message.
const MOMENTS_PER_STACK: usize = 4096;

/// What `Query` gives.
pub struct QueryAnswer {
    /// With a ranking, it may lack its entries.
    pub profile: Profile,
    /// It has one in the top format.
    pub ranking: Option<Ranking>,
}

/// Sends an answer in `format`, unless it is a ranking.
pub fn send(
    QueryAnswer { profile, ranking }: &QueryAnswer,
    (format, with_prefixes): (QueryFormat, bool),
    agent_id: &str,
    parts: &mut MessageWriter<'_, Response>,
) -> io::Result<()> {
    parts.send(Response {
        profile_type: profile.summary.profile_type.number(),
        summary: Some(summary(&profile.summary, agent_id)),
        base_summary: profile.base.as_ref().map(|base| summary(&base.summary, agent_id)),
        base_scale: profile.base.as_ref().map_or(0.0, |_| profile.base_scale()),
        ..Response::default()
    })?;
    match (ranking, format) {
        (Some(ranking), _) => ranking::send(profile, ranking, parts),
        (None, QueryFormat::Pprof) => ProfileFormat::Pprof.write(profile, parts),
        (None, QueryFormat::Folded) => ProfileFormat::Folded.write(profile, parts),
        (None, _) => send_stacks(profile, with_prefixes, parts),
    }
}

pub(super) fn base(profile: &Profile, weights: Weights) -> Option<v1::Weight> {
    profile.base.as_ref().map(|_| weight(profile.summary.profile_type, weights.base))
}

fn send_stacks(
    profile: &Profile,
    with_prefixes: bool,
    parts: &mut MessageWriter<'_, Response>,
) -> io::Result<()> {
    let frames = profile.frames().iter().map(|each| frame(each, TEXT_BYTES));
    parts.extend(|message| &mut message.frames, frames)?;
    let sets = profile.label_sets().iter().map(|label_set| v1::LabelSet {
        labels: labels(label_set.labels.iter()),
        incomplete: label_set.incomplete.as_deref().unwrap_or_default().into(),
    });
    parts.extend(|message| &mut message.label_sets, sets)?;
    let weight = |it| Some(weight(profile.summary.profile_type, it));
    let moment = |it: &Moment| v1::Moment {
        end_time: Some(it.end.into()),
        extent: it.extent.try_into().ok().filter(|_| !it.extent.is_zero()),
        weight: weight(it.weight),
    };
    let (mut copier, mut sent) = (TreeCopier::new(profile.stacks().nodes().len()), 0);
    let stacks = profile.entries().flat_map(|entry| {
        let (mut prefix, mut frames, mut whole) = (None, Vec::new(), ROOT);
        if with_prefixes {
            whole = copier.copy_path(entry.frames, ROOT, |outer, frame| {
                prefix.get_or_insert(outer);
                frames.push(frame);
                sent += 1;
                sent
            });
        } else {
            frames = entry.frames.to_vec();
        }
        let with = move |moments: &[Moment]| v1::StackCost {
            label_set: entry.label_set,
            prefix: whole,
            moments: moments.iter().map(moment).collect(),
            ..Default::default()
        };
        let mut moments = entry.moments.chunks(MOMENTS_PER_STACK);
        let (weight, base_weight) = (weight(entry.weights.selected), base(profile, entry.weights));
        let (prefix, first) = (prefix.unwrap_or(whole), with(moments.next().unwrap_or_default()));
        let again = move |moments| v1::StackCost {
            frames: if with_prefixes { Vec::new() } else { entry.frames.to_vec() },
            ..with(moments)
        };
        let first = v1::StackCost { weight, base_weight, prefix, frames, ..first };
        std::iter::once(first).chain(moments.map(again))
    });
    parts.extend(|message| &mut message.stacks, stacks)
}

/// Puts a profile together from messages in the stacks format.
#[derive(Default)]
pub struct Assembly {
    /// The profile so far.
    pub profile: Profile,
    /// The profile's indices, by the agent's numbers. Names that were cut may have become equal.
    frames: Vec<u32>,
    label_sets: Vec<u32>,
    prefixes: Vec<u32>,
}

impl Assembly {
    /// Adds the next message, or gives `None` if that refers to something that was not sent.
    pub fn add(&mut self, message: Response, normalization: Normalization) -> Option<()> {
        let Self { profile, frames, label_sets, prefixes } = self;
        if let Some(summary) = message.summary {
            profile.summary = summary_from(summary, message.profile_type);
            profile.base = message
                .base_summary
                .map(|it| Base { summary: summary_from(it, message.profile_type), normalization });
        }
        frames.extend(message.frames.into_iter().map(|it| profile.frame(Arc::new(frame_from(it)))));
        label_sets.extend(message.label_sets.into_iter().map(|set| {
            let incomplete = (!set.incomplete.is_empty()).then(|| set.incomplete.into());
            profile.label_set(LabelSet { labels: labels_from(set.labels).into(), incomplete })
        }));
        for cost in message.stacks {
            let prefix = cost.prefix.checked_sub(1).map(|it| prefixes.get(it as usize).copied());
            let mut stack = prefix.unwrap_or(Some(ROOT))?;
            for frame in cost.frames {
                stack = profile.extend_stack(stack, *frames.get(frame as usize)?);
                prefixes.push(stack);
            }
            let [selected, base] = [cost.weight, cost.base_weight].map(weight_from);
            let entry = profile.weigh(
                *label_sets.get(cost.label_set as usize)?,
                stack,
                Weights { selected, base },
            );
            let moments = cost.moments.into_iter().map(|it| {
                let (end, extent) =
                    (it.end_time?.try_into().ok()?, it.extent.unwrap_or_default().try_into().ok()?);
                Some(Moment { end, extent, weight: weight_from(it.weight) })
            });
            profile.add_moments(entry, &moments.collect::<Option<Vec<_>>>()?);
        }
        Some(())
    }
}

/// The normalization in a request.
pub fn normalization_from(normalization: v1::Normalization) -> Normalization {
    match normalization {
        v1::Normalization::Unspecified | v1::Normalization::Share => Normalization::Share,
        v1::Normalization::Time => Normalization::Time,
        v1::Normalization::None => Normalization::None,
    }
}

/// `normalization`, for a request.
pub fn normalization(normalization: Normalization) -> v1::Normalization {
    match normalization {
        Normalization::Share => v1::Normalization::Share,
        Normalization::Time => v1::Normalization::Time,
        Normalization::None => v1::Normalization::None,
    }
}
