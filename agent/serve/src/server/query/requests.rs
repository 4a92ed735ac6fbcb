//! What each request asks of the store.

use cairn_profile::{LabelList, Profile, Timeline};
use cairn_proto::v1;
use cairn_store::{Detail, QueryBudget, QueryError, Store};

use super::{RequestChecker, range};
use crate::wire::{profile::normalization_from, timeline::MAX_SERIES};

const DEFAULT_SERIES: u32 = 20;
/// What turning an entry of a profile into any format takes, at most.
const OUTPUT_BYTES_PER_ENTRY: usize = 64;
const OUTPUT_BYTES_PER_NODE: usize = 24;
const OUTPUT_BYTES_PER_FRAME: usize = 256;

type QueryJob<A> = Box<dyn FnOnce(&Store, &QueryBudget) -> Result<A, QueryError> + Send>;

/// A request that the store answers.
pub trait Answerable {
    /// What it asks for.
    type Answer: 'static;

    /// The type that it is about.
    fn type_number(&self) -> i32;

    /// The work that it needs, or what is wrong with it.
    fn check(self, checker: RequestChecker) -> Result<QueryJob<Self::Answer>, String>;
}

impl Answerable for v1::QueryRequest {
    type Answer = Profile;

    fn type_number(&self) -> i32 {
        self.profile_type
    }

    fn check(self, mut checker: RequestChecker) -> Result<QueryJob<Profile>, String> {
        let unknown = |what, number| {
            format!("there is no {what} {number}. Upgrade the agent, or use another")
        };
        v1::QueryFormat::try_from(self.format).map_err(|_| unknown("format", self.format))?;
        let normalization = v1::Normalization::try_from(self.normalization);
        let normalization =
            normalization.map_err(|_| unknown("normalization", self.normalization))?;
        let mut selection =
            checker.selection(self.profile_type, &self.selection.unwrap_or_default(), None)?;
        selection.detail = Detail { addresses: self.with_addresses, moments: self.with_moments };
        let base = self
            .base
            .map(|base| checker.selection(self.profile_type, &base, Some(&selection.range)));
        let base = base.transpose().map_err(|error| format!("in the base, {error}"))?;
        let group_by = checker.group_by(&self.group_by)?;
        Ok(Box::new(move |store, budget| {
            let base = base.as_ref().map(|base| (base, normalization_from(normalization)));
            let profile = store.profile(&selection, base, &group_by, budget)?;
            let output = profile.entries().len() * OUTPUT_BYTES_PER_ENTRY
                + profile.stacks().nodes().len() * OUTPUT_BYTES_PER_NODE
                + (profile.frames().len() + profile.label_sets().len()) * OUTPUT_BYTES_PER_FRAME;
            budget.hold(profile.memory() + output).map(|()| profile)
        }))
    }
}

impl Answerable for v1::SeriesRequest {
    type Answer = Timeline;

    fn type_number(&self) -> i32 {
        self.profile_type
    }

    fn check(mut self, mut checker: RequestChecker) -> Result<QueryJob<Timeline>, String> {
        let selection = checker.selection(
            self.profile_type,
            &self.selection.take().unwrap_or_default(),
            None,
        )?;
        let group_by = checker.group_by(&self.group_by)?;
        let step = range::step(&self, &selection)?;
        let limit = match self.limit {
            0 => DEFAULT_SERIES,
            limit @ ..=MAX_SERIES => limit,
            _ => {
                return Err(format!(
                    "an answer has at most {MAX_SERIES} series. Give a lower limit"
                ));
            }
        };
        Ok(Box::new(move |store, budget| {
            store.timeline(&selection, &group_by, step, limit as usize, budget)
        }))
    }
}

impl Answerable for v1::LabelsRequest {
    type Answer = LabelList;

    fn type_number(&self) -> i32 {
        self.profile_type
    }

    fn check(self, mut checker: RequestChecker) -> Result<QueryJob<LabelList>, String> {
        let selection =
            checker.selection(self.profile_type, &self.selection.unwrap_or_default(), None)?;
        let label = (!self.label.is_empty()).then(|| checker.label(&self.label)).transpose()?;
        let limit = if self.limit == 0 { usize::MAX } else { self.limit as usize };
        Ok(Box::new(move |store, budget| store.labels(&selection, label.as_deref(), limit, budget)))
    }
}
