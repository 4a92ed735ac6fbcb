//! The calls whose answers several agents can share.

use cairn_profile::{LabelList, Profile, Ranking, Timeline};
use cairn_proto::{Client, v1};
use tonic::{Status, Streaming};

use crate::wire::{self, profile::QueryAnswer, timeline::MAX_SERIES};

/// A request to the store.
pub trait StoreCall: Clone + Send + Sync {
    /// What it asks for.
    type Answer: Send + 'static;

    /// The number of its type.
    fn type_asked(&self) -> i32;

    /// Its selection, and its base if it has one.
    fn selections(&mut self) -> Vec<&mut v1::Selection>;

    /// Has the frames of its answer, if that has any, come with their addresses.
    fn ask_for_addresses(&mut self) {}

    /// `answer` after `rename`, if it has frames.
    fn rename(answer: Self::Answer, _rename: impl FnOnce(Profile) -> Profile) -> Self::Answer {
        answer
    }

    /// What to ask each of several agents. The hottest of all need not be the hottest on any one.
    fn for_each_of_many(&self) -> Self {
        self.clone()
    }

    /// One agent's ID and answer.
    fn fetch(
        self,
        client: Client,
    ) -> impl Future<Output = Result<(String, Self::Answer), Status>> + Send;

    /// Adds one agent's answer to the others'.
    fn merge(sum: &mut Self::Answer, other: Self::Answer);

    /// Cuts the sum to what was asked for.
    fn finish(&self, _sum: &mut Self::Answer) {}
}

impl StoreCall for v1::QueryRequest {
    type Answer = Profile;

    fn type_asked(&self) -> i32 {
        self.profile_type
    }

    fn selections(&mut self) -> Vec<&mut v1::Selection> {
        [self.selection.get_or_insert_default()].into_iter().chain(&mut self.base).collect()
    }

    fn ask_for_addresses(&mut self) {
        self.with_addresses = true;
    }

    fn rename(answer: Profile, rename: impl FnOnce(Profile) -> Profile) -> Profile {
        rename(answer)
    }

    async fn fetch(mut self, client: Client) -> Result<(String, Profile), Status> {
        self.set_format(v1::QueryFormat::Stacks);
        Rankable(self).fetch(client).await.map(|(id, answer)| (id, answer.profile))
    }

    fn merge(sum: &mut Profile, other: Profile) {
        sum.merge(&other);
    }
}

/// A query in the top format or that of stacks. Rankings do not add up, so several agents give their stacks.
#[derive(Clone)]
pub struct Rankable(pub v1::QueryRequest);

impl StoreCall for Rankable {
    type Answer = QueryAnswer;

    fn type_asked(&self) -> i32 {
        self.0.profile_type
    }

    fn selections(&mut self) -> Vec<&mut v1::Selection> {
        self.0.selections()
    }

    fn ask_for_addresses(&mut self) {
        *self = self.for_each_of_many();
        self.0.ask_for_addresses();
    }

    fn rename(answer: QueryAnswer, rename: impl FnOnce(Profile) -> Profile) -> QueryAnswer {
        QueryAnswer { profile: rename(answer.profile), ..answer }
    }

    fn for_each_of_many(&self) -> Self {
        Self(v1::QueryRequest { format: v1::QueryFormat::Stacks.into(), ..self.0.clone() })
    }

    async fn fetch(self, mut client: Client) -> Result<(String, QueryAnswer), Status> {
        let request = v1::QueryRequest { with_prefixes: true, ..self.0 };
        let normalization = wire::profile::normalization_from(request.normalization());
        let mut ranking = (request.format() == v1::QueryFormat::Top).then(Ranking::default);
        let mut assembly = wire::profile::Assembly::default();
        assembly.profile.group_by.clone_from(&request.group_by);
        let stream = client.query(request).await?.into_inner();
        let add = |mut message| {
            let group_by = &assembly.profile.group_by;
            ranking.iter_mut().for_each(|it| wire::ranking::add(it, group_by, &mut message));
            assembly.add(message, normalization)
        };
        let id = read(stream, |message| &message.summary, add).await?;
        Ok((id, QueryAnswer { profile: assembly.profile, ranking }))
    }

    fn merge(sum: &mut QueryAnswer, other: QueryAnswer) {
        sum.profile.merge(&other.profile);
    }
}

/// Its limit must not be zero.
impl StoreCall for v1::SeriesRequest {
    type Answer = Timeline;

    fn type_asked(&self) -> i32 {
        self.profile_type
    }

    fn selections(&mut self) -> Vec<&mut v1::Selection> {
        vec![self.selection.get_or_insert_default()]
    }

    fn for_each_of_many(&self) -> Self {
        Self { limit: self.limit.max(MAX_SERIES / 10), ..self.clone() }
    }

    async fn fetch(self, mut client: Client) -> Result<(String, Timeline), Status> {
        let (stream, mut timeline) = (client.series(self).await?.into_inner(), Timeline::default());
        let id = read(
            stream,
            |message| &message.summary,
            |message| wire::timeline::add(&mut timeline, message),
        );
        Ok((id.await?, timeline))
    }

    fn merge(sum: &mut Timeline, other: Timeline) {
        sum.merge(other);
    }

    fn finish(&self, sum: &mut Timeline) {
        sum.keep_hottest(self.limit as usize);
    }
}

impl StoreCall for v1::LabelsRequest {
    type Answer = LabelList;

    fn type_asked(&self) -> i32 {
        self.profile_type
    }

    fn selections(&mut self) -> Vec<&mut v1::Selection> {
        vec![self.selection.get_or_insert_default()]
    }

    fn for_each_of_many(&self) -> Self {
        Self { limit: 0, ..self.clone() }
    }

    async fn fetch(self, mut client: Client) -> Result<(String, LabelList), Status> {
        let (stream, mut list) = (client.labels(self).await?.into_inner(), LabelList::default());
        let add = |message| {
            wire::labels::add(&mut list, message);
            Some(())
        };
        Ok((read(stream, |message| &message.summary, add).await?, list))
    }

    fn merge(sum: &mut LabelList, other: LabelList) {
        sum.merge(other);
    }

    fn finish(&self, sum: &mut LabelList) {
        sum.keep_hottest(if self.limit == 0 { usize::MAX } else { self.limit as usize });
    }
}

/// Gives each message to `add`, and returns the agent's ID from the summary.
async fn read<M>(
    mut stream: Streaming<M>,
    summary: impl Fn(&M) -> &Option<v1::Summary>,
    mut add: impl FnMut(M) -> Option<()>,
) -> Result<String, Status> {
    let malformed = || Status::internal("its answer is malformed");
    let mut id = None;
    while let Some(message) = stream.message().await? {
        id = id.or_else(|| summary(&message).as_ref().map(|summary| summary.agent_id.clone()));
        add(message).ok_or_else(malformed)?;
    }
    id.ok_or_else(malformed)
}
