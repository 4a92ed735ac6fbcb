//! The calls of `cairn.v1.ProfilerService`.

use cairn_proto::v1::{self, profiler_service_server::ProfilerService};
use tonic::{Request, Response, Status};

use super::{
    query::{AnswerStream, InFormat, Queries},
    status::Reporter,
    watchers::{Subscription, Watchers},
};
use crate::wire;

/// Answers the calls.
pub(super) struct Service {
    pub watchers: Watchers,
    pub queries: Queries,
    pub reporter: Reporter,
    pub agent_id: String,
}

#[tonic::async_trait]
impl ProfilerService for Service {
    type WatchStream = Subscription;
    type QueryStream = AnswerStream<v1::QueryResponse>;
    type SeriesStream = AnswerStream<v1::SeriesResponse>;
    type LabelsStream = AnswerStream<v1::LabelsResponse>;

    async fn watch(
        &self,
        request: Request<v1::WatchRequest>,
    ) -> Result<Response<Subscription>, Status> {
        let v1::WatchRequest { profile_type, matchers } = request.into_inner();
        let profile_type = self.queries.check_type(profile_type, None)?;
        let matchers =
            self.queries.checker().matchers(&matchers).map_err(Status::invalid_argument)?;
        let subscription = self.watchers.subscribe(profile_type, matchers)?;
        let mut response = Response::new(subscription);
        if let Ok(id) = self.agent_id.parse() {
            response.metadata_mut().insert(wire::AGENT_ID, id);
        }
        Ok(response)
    }

    async fn query(
        &self,
        request: Request<v1::QueryRequest>,
    ) -> Result<Response<Self::QueryStream>, Status> {
        let request = request.into_inner();
        let (format, id) = ((request.format(), request.with_prefixes), self.agent_id.clone());
        let answer = self.queries.run(InFormat(request), move |answer, parts| {
            wire::profile::send(&answer, format, &id, parts)
        });
        answer.await.map(Response::new)
    }

    async fn series(
        &self,
        request: Request<v1::SeriesRequest>,
    ) -> Result<Response<Self::SeriesStream>, Status> {
        let (request, id) = (request.into_inner(), self.agent_id.clone());
        let answer =
            self.queries.run(request, move |it, parts| wire::timeline::send(it, &id, parts));
        answer.await.map(Response::new)
    }

    async fn labels(
        &self,
        request: Request<v1::LabelsRequest>,
    ) -> Result<Response<Self::LabelsStream>, Status> {
        let (request, id) = (request.into_inner(), self.agent_id.clone());
        let answer = self.queries.run(request, move |it, parts| wire::labels::send(it, &id, parts));
        answer.await.map(Response::new)
    }

    async fn status(
        &self,
        _: Request<v1::StatusRequest>,
    ) -> Result<Response<v1::StatusResponse>, Status> {
        Ok(Response::new(self.reporter.status(&self.watchers, &self.queries)))
    }
}
