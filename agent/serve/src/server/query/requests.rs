//! What each request asks of the store.

use cairn_formats::top;
use cairn_profile::{LabelList, Normalization, Profile, Ranking, Timeline};
use cairn_proto::v1::{self, QueryFormat};
use cairn_store::{Detail, QueryBudget, QueryError, Selection, Store};

use super::{RequestChecker, range};
use crate::wire::{
    profile::{QueryAnswer, normalization_from},
    timeline::MAX_SERIES,
};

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

    fn check(self, checker: RequestChecker) -> Result<QueryJob<Profile>, String> {
        let query = CheckedQuery::new(self, checker)?;
        Ok(Box::new(move |store, budget| query.profile(store, budget)))
    }
}

/// A query whose answer is to be in its `format`.
pub struct InFormat(pub v1::QueryRequest);

impl Answerable for InFormat {
    type Answer = QueryAnswer;

    fn type_number(&self) -> i32 {
        self.0.profile_type
    }

    fn check(self, checker: RequestChecker) -> Result<QueryJob<QueryAnswer>, String> {
        let is_top = matches!(self.0.format(), QueryFormat::Unspecified | QueryFormat::Top);
        let limit = if self.0.limit == 0 { top::ROWS } else { self.0.limit as usize };
        let query = CheckedQuery::new(self.0, checker)?;
        Ok(Box::new(move |store, budget| {
            if is_top && query.base.is_none() {
                let mut profile = Profile::default();
                let ranking;
                (profile.summary, ranking) =
                    store.ranking(&query.selection, &query.group_by, limit, budget)?;
                profile.group_by = query.group_by;
                return Ok(QueryAnswer { profile, ranking: Some(ranking) });
            }
            let profile = query.profile(store, budget)?;
            Ok(QueryAnswer { ranking: is_top.then(|| Ranking::of(&profile, limit)), profile })
        }))
    }
}

struct CheckedQuery {
    selection: Selection,
    base: Option<(Selection, Normalization)>,
    group_by: Vec<String>,
}

impl CheckedQuery {
    fn new(request: v1::QueryRequest, mut checker: RequestChecker) -> Result<Self, String> {
        let v1::QueryRequest { profile_type, format, normalization, .. } = request;
        let unknown = |what, number| {
            format!("there is no {what} {number}. Upgrade the agent, or use another")
        };
        QueryFormat::try_from(format).map_err(|_| unknown("format", format))?;
        let normalization = v1::Normalization::try_from(normalization)
            .map_err(|_| unknown("normalization", normalization))?;
        let mut selection =
            checker.selection(profile_type, &request.selection.unwrap_or_default(), None)?;
        selection.detail =
            Detail { addresses: request.with_addresses, moments: request.with_moments };
        let base =
            request.base.map(|it| checker.selection(profile_type, &it, Some(&selection.range)));
        let base = base.transpose().map_err(|error| format!("in the base, {error}"))?;
        let base = base.map(|base| (base, normalization_from(normalization)));
        Ok(Self { selection, base, group_by: checker.group_by(&request.group_by)? })
    }

    fn profile(&self, store: &Store, budget: &QueryBudget) -> Result<Profile, QueryError> {
        let base = self.base.as_ref().map(|(base, normalization)| (base, *normalization));
        let profile = store.profile(&self.selection, base, &self.group_by, budget)?;
        let output = profile.entries().len() * OUTPUT_BYTES_PER_ENTRY
            + profile.stacks().nodes().len() * OUTPUT_BYTES_PER_NODE
            + (profile.frames().len() + profile.label_sets().len()) * OUTPUT_BYTES_PER_FRAME;
        budget.hold(profile.memory() + output).map(|()| profile)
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
