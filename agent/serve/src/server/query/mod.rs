//! Runs queries beside the sampling: few at a time, each on a thread of low priority, within limits.

mod checks;
mod range;
mod requests;

use std::{
    collections::BTreeSet,
    io,
    pin::Pin,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cairn_profile::{Labels, ProfileType, ProfileTypes};
use cairn_store::{MemoryPool, QueryBudget, QueryError, Store};
use futures_util::{Stream, StreamExt, stream};
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    time::timeout,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

pub use self::requests::Answerable;
pub(super) use self::{checks::RequestChecker, requests::InFormat};
use crate::wire::{MessageWriter, profile_type_from};

const MAX_RUNNING: usize = 2;
const MAX_WAITING: usize = 16;
/// A client that stops reading holds one of the few places, and its answer's memory.
const MAX_STALL: Duration = Duration::from_secs(10);
/// Behind the host's own work, but not so far that a busy host cannot be asked why it is busy.
const NICENESS: i32 = 5;

/// What the queries of an agent may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueryLimits {
    /// The bytes of memory, for all together.
    pub memory: usize,
    /// The time for each, from its arrival to its last message.
    pub time: Duration,
}

impl Default for QueryLimits {
    fn default() -> Self {
        Self { memory: 256 << 20, time: Duration::from_secs(60) }
    }
}

/// The queries of an agent. Clones share the limits.
#[derive(Clone)]
pub struct Queries {
    store: Option<Store>,
    pool: Arc<MemoryPool>,
    time: Duration,
    running: Arc<Semaphore>,
    admitted: Arc<Semaphore>,
    /// The labels that samples can have from now on.
    label_names: Arc<BTreeSet<String>>,
    /// The types that are being recorded.
    types: ProfileTypes,
    catch_up: Arc<dyn Fn() + Send + Sync>,
}

/// The messages of an answer. Dropping it stops the query.
pub type AnswerStream<M> = Pin<Box<dyn Stream<Item = Result<M, Status>> + Send>>;

impl Queries {
    /// The queries of an agent whose samples can have `label_names` beside the built-in labels.
    pub fn new(
        store: Option<Store>,
        mut label_names: BTreeSet<String>,
        limits: QueryLimits,
    ) -> Self {
        label_names
            .extend(Labels::BUILT_IN.iter().chain([&Labels::TID]).map(|name| name.to_string()));
        Self {
            types: store.as_ref().map(|it| it.settings().types).unwrap_or_default(),
            store,
            pool: MemoryPool::new(limits.memory),
            time: limits.time,
            running: Semaphore::new(MAX_RUNNING).into(),
            admitted: Semaphore::new(MAX_RUNNING + MAX_WAITING).into(),
            label_names: label_names.into(),
            catch_up: Arc::new(|| ()),
        }
    }

    /// The same, each of which first calls `catch_up`, to have the latest samples reach the store.
    pub fn after(self, catch_up: impl Fn() + Send + Sync + 'static) -> Self {
        Self { catch_up: Arc::new(catch_up), ..self }
    }

    /// The same for an agent that records `types`.
    pub fn recording(self, types: ProfileTypes) -> Self {
        Self { types, ..self }
    }

    /// Fails, with the remedy, unless the agent records the type with this number or has it in `stored`.
    pub(super) fn check_type(
        &self,
        number: i32,
        stored: Option<ProfileTypes>,
    ) -> Result<ProfileType, Status> {
        let profile_type = profile_type_from(number).map_err(Status::invalid_argument)?;
        if stored.unwrap_or(self.types).gives(profile_type) {
            return Ok(profile_type);
        }
        let all = self.types.union(profile_type.parts());
        Err(Status::failed_precondition(format!(
            "this agent does not record the type {profile_type}. Start it with --type {all}, or with type = \"{all}\" in its settings"
        )))
    }

    pub(super) fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    /// The memory that they share with whatever else reads the store.
    pub fn pool(&self) -> &Arc<MemoryPool> {
        &self.pool
    }

    /// How many are running or waiting.
    pub(super) fn count(&self) -> usize {
        MAX_RUNNING + MAX_WAITING - self.admitted.available_permits()
    }

    pub(super) fn checker(&self) -> RequestChecker {
        let mut names = self.store.as_ref().map(Store::label_names).unwrap_or_default();
        names.extend(self.label_names.iter().cloned());
        names.extend(self.types.iter().flat_map(ProfileType::own_labels).map(|it| it.to_string()));
        RequestChecker::new(names)
    }

    /// Answers `request`, and has `send` turn the answer into messages. It returns once the first
    /// is there, so that a failure to find the answer is the call's, and its deadline applies.
    pub(super) async fn run<R: Answerable, M: Default + Send + 'static>(
        &self,
        request: R,
        send: impl FnOnce(R::Answer, &mut MessageWriter<'_, M>) -> io::Result<()> + Send + 'static,
    ) -> Result<AnswerStream<M>, Status> {
        let store = self.store.clone().ok_or_else(|| {
            Status::failed_precondition("this agent keeps no history. Ask the back end that it exports to, or start it without --no-store")
        })?;
        self.check_type(request.type_number(), Some(store.types()))?;
        let admission = self.admitted.clone().try_acquire_owned().map_err(|_| {
            let most = MAX_RUNNING + MAX_WAITING;
            Status::resource_exhausted(format!("the agent is busy with {most} queries. Try again"))
        })?;
        let work = request.check(self.checker()).map_err(Status::invalid_argument)?;
        let budget = QueryBudget::new(self.pool.clone(), Instant::now() + self.time);
        let cancel = budget.cancel_on_drop();
        let catch_up = self.catch_up.clone();
        let job = move |parts: &mut MessageWriter<'_, M>| {
            let _admission = admission;
            catch_up();
            store.catch_up();
            let answer = work(&store, &budget).map_err(status_of)?;
            send(answer, parts)
                .and_then(|()| parts.finish())
                .map_err(|error| Status::internal(error.to_string()))
        };

        let (sender, mut messages) = mpsc::channel(2);
        // Room for an error, however slowly the client reads.
        let last =
            sender.clone().try_reserve_owned().map_err(|it| Status::internal(it.to_string()))?;
        let (running, time) = (self.running.clone(), self.time);
        tokio::spawn(async move {
            let _cancel = cancel;
            let outcome = tokio::select! {
                outcome = timeout(time, relay(running, job, &sender)) => outcome,
                () = sender.closed() => return,
            };
            if let Err(status) = outcome.unwrap_or_else(|_| Err(status_of(QueryError::OutOfTime))) {
                last.send(Err(status));
            }
        });
        let first = messages.recv().await.transpose()?;
        Ok(Box::pin(stream::iter(first.map(Ok)).chain(ReceiverStream::new(messages))))
    }
}

/// Waits for a place, runs `job` on a thread, and hands its messages on.
async fn relay<M: Default + Send + 'static>(
    running: Arc<Semaphore>,
    job: impl FnOnce(&mut MessageWriter<'_, M>) -> Result<(), Status> + Send + 'static,
    client: &mpsc::Sender<Result<M, Status>>,
) -> Result<(), Status> {
    let place = running.acquire_owned().await;
    let (sender, mut messages) = mpsc::channel(1);
    let (conclude, outcome) = oneshot::channel();
    let thread = thread::Builder::new().name("cairn-query".into()).spawn(move || {
        let _place = place;
        let _ = rustix::process::nice(NICENESS);
        let mut send =
            |message| sender.blocking_send(message).map_err(|_| io::ErrorKind::BrokenPipe.into());
        let _ = conclude.send(job(&mut MessageWriter::new(&mut send)));
        cairn_daemon::heap::trim();
    });
    thread
        .map_err(|error| Status::resource_exhausted(format!("cannot start a thread: {error}")))?;
    while let Some(message) = messages.recv().await {
        client.send_timeout(Ok(message), MAX_STALL).await.map_err(|_| {
            let seconds = MAX_STALL.as_secs();
            Status::deadline_exceeded(format!(
                "the answer was not read for {seconds} s. Read it without pauses"
            ))
        })?;
    }
    outcome.await.unwrap_or_else(|_| Err(Status::internal("the query panicked. Please report it")))
}

/// The status that a call ends with after `error`.
fn status_of(error: QueryError) -> Status {
    match error {
        QueryError::Cancelled => Status::cancelled(error.to_string()),
        QueryError::OutOfTime => Status::deadline_exceeded(error.to_string()),
        QueryError::NotRecent(_) => Status::failed_precondition(error.to_string()),
        QueryError::TooLarge | QueryError::Crowded => Status::resource_exhausted(error.to_string()),
    }
}
