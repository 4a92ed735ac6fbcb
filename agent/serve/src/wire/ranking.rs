//! A ranking as the messages of `Query`, and back.

use std::io;

use cairn_profile::{FunctionCost, Profile, Ranking, Weights};
use cairn_proto::v1;

use super::{
    MessageWriter, cut, frame, frame_from,
    profile::base,
    summary::{TEXT_BYTES, labels, weight, weight_from},
};

/// Sends `ranking`, which is that of `profile`.
pub(super) fn send(
    profile: &Profile,
    ranking: &Ranking,
    parts: &mut MessageWriter<'_, v1::QueryResponse>,
) -> io::Result<()> {
    let selected = |it: Weights| Some(weight(profile.summary.profile_type, it.selected));
    let costs = ranking.functions.iter().map(|it| v1::FunctionCost {
        function: Some(frame(&it.function, TEXT_BYTES)),
        file_end: cut(&it.file_end, TEXT_BYTES),
        self_weight: selected(it.own),
        total_weight: selected(it.total),
        base_self_weight: base(profile, it.own),
        base_total_weight: base(profile, it.total),
    });
    parts.extend(|message| &mut message.functions, costs)?;
    let groups = ranking.groups.iter().map(|(values, weights)| v1::GroupCost {
        labels: labels(profile.group_by.iter().zip(values).map(|(name, it)| (&**name, &**it))),
        weight: selected(*weights),
        base_weight: base(profile, *weights),
    });
    parts.extend(|message| &mut message.groups, groups)?;
    parts.send(v1::QueryResponse {
        functions_omitted: ranking.functions_omitted as u64,
        groups_omitted: ranking.groups_omitted as u64,
        ..Default::default()
    })
}

/// Takes its part out of `message`. It was asked for by `group_by`.
pub fn add(ranking: &mut Ranking, group_by: &[String], message: &mut v1::QueryResponse) {
    let weights =
        |selected, base| Weights { selected: weight_from(selected), base: weight_from(base) };
    ranking.functions.extend(message.functions.drain(..).map(|it| FunctionCost {
        function: frame_from(it.function.unwrap_or_default()),
        file_end: it.file_end,
        own: weights(it.self_weight, it.base_self_weight),
        total: weights(it.total_weight, it.base_total_weight),
    }));
    ranking.groups.extend(message.groups.drain(..).map(|it| {
        let values = group_by.iter().map(|name| it.labels.get(name).cloned().unwrap_or_default());
        (values.collect(), weights(it.weight, it.base_weight))
    }));
    ranking.functions_omitted += message.functions_omitted as usize;
    ranking.groups_omitted += message.groups_omitted as usize;
}
