//! The merged profile of a selection, or its difference from a base.

use cairn_profile::{Base, Labels, Normalization, Profile};

use super::{QueryBudget, QueryError, Selection, merger::Merger, set_filter::Keep};
use crate::Store;

impl Store {
    /// The profile of `selection`. Its samples keep `comm`, their type's own labels and those in `group_by`.
    pub fn profile(
        &self,
        selection: &Selection,
        base: Option<(&Selection, Normalization)>,
        group_by: &[String],
        budget: &QueryBudget,
    ) -> Result<Profile, QueryError> {
        let always = selection.profile_type.own_labels().iter().chain([&Labels::COMM]);
        let names = Vec::from_iter(group_by.iter().cloned().chain(always.map(|it| it.to_string())));
        self.attempt(budget, |attempt| {
            let mut merger = Merger::new(selection.detail);
            let summary = attempt.scan(selection, Keep::Labels(&names), &mut merger)?.summary;
            merger.profile.summary = attempt.explain(selection, summary)?;
            merger.profile.summary.resident = attempt.resident(selection)?;
            if let Some((base, normalization)) = base {
                merger.begin_base();
                let summary = attempt.scan(base, Keep::Labels(&names), &mut merger)?.summary;
                let summary = attempt.explain(base, summary)?;
                merger.profile.base = Some(Base { summary, normalization });
            }
            merger.profile.group_by = group_by.into();
            Ok(merger.profile)
        })
    }
}
