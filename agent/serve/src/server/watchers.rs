//! Hands each sample to the clients that want it, and never waits for one.

use std::{
    pin::Pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use cairn_profile::{Labels, Matcher, ProfileType, Sample, Sink};
use cairn_proto::v1::WatchResponse;
use prost::Message;
use tokio_stream::Stream;
use tonic::Status;

use super::queue::WatchQueue;
use crate::wire;

/// The most `Watch` calls at a time.
pub const MAX_WATCHERS: usize = 64;
/// The most that waits for one client.
const QUEUE_BYTES: usize = 2 << 20;
/// A message takes no more samples once it is this large.
const MESSAGE_BYTES: usize = 64 << 10;

/// The open `Watch` calls, and their number. Clones share them.
#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<WatcherList>>, Arc<AtomicUsize>);

#[derive(Default)]
struct WatcherList {
    watchers: Vec<Arc<Watcher>>,
    closed: bool,
    /// The most that waits for all clients together.
    memory_limit: Option<usize>,
}

struct Watcher {
    profile_type: ProfileType,
    matchers: Vec<Matcher>,
    /// Held only to move references, never while a message is built or sent.
    inbox: Mutex<Inbox>,
}

struct Inbox {
    queue: WatchQueue,
    reader: Option<Waker>,
    closed: bool,
}

/// One client's messages. Dropping it ends the subscription.
pub struct Subscription {
    watcher: Arc<Watcher>,
    all: Watchers,
}

impl Watchers {
    /// Watchers whose queues share `bytes` evenly.
    pub fn within(bytes: usize) -> Self {
        let list = WatcherList { memory_limit: Some(bytes), ..WatcherList::default() };
        Self(Arc::new(list.into()), Arc::default())
    }

    /// The end of a pipeline that feeds these watchers.
    pub fn sink(&self) -> Sink {
        let watchers = self.clone();
        Box::new(move |samples| watchers.publish(samples))
    }

    /// Queues each sample for the watchers that it matches, or counts it as missed by them.
    pub fn publish(&self, samples: &[Sample]) {
        let (watchers, shared) = (self.current(), lock(&self.0).memory_limit);
        let limit =
            shared.map_or(QUEUE_BYTES, |bytes| QUEUE_BYTES.min(bytes / watchers.len().max(1)));
        for watcher in watchers {
            let seen = samples.iter().filter_map(|sample| sample.seen_as(watcher.profile_type));
            let holds = |matcher: &Matcher, sample: &Sample| match matcher.label() {
                Labels::TID => matcher.matches(&sample.labels.with_tid(sample.tid)),
                _ => matcher.matches(&sample.labels),
            };
            let wanted = seen.filter(|sample| watcher.matchers.iter().all(|it| holds(it, sample)));
            let wanted: Vec<_> = wanted.collect();
            if !wanted.is_empty() {
                watcher.update(|inbox| {
                    inbox.queue.limit = limit;
                    wanted.into_iter().for_each(|sample| inbox.queue.push(&sample));
                });
            }
        }
    }

    /// How many calls are open. It takes no lock, since the thread that drains the rings asks.
    pub fn count(&self) -> usize {
        self.1.load(Relaxed)
    }

    /// The bytes in all queues.
    pub(super) fn bytes(&self) -> usize {
        self.current().iter().map(|watcher| lock(&watcher.inbox).queue.bytes()).sum()
    }

    pub(super) fn subscribe(
        &self,
        profile_type: ProfileType,
        matchers: Vec<Matcher>,
    ) -> Result<Subscription, Status> {
        let mut list = lock(&self.0);
        if list.closed {
            return Err(Status::unavailable("the agent is stopping"));
        }
        if list.watchers.len() >= MAX_WATCHERS {
            return Err(Status::resource_exhausted(format!(
                "the agent has {MAX_WATCHERS} watchers, which is its limit. End one and try again"
            )));
        }
        let inbox = Inbox { queue: WatchQueue::new(QUEUE_BYTES), reader: None, closed: false };
        let watcher = Arc::new(Watcher { profile_type, matchers, inbox: Mutex::new(inbox) });
        list.watchers.push(watcher.clone());
        self.1.fetch_add(1, Relaxed);
        Ok(Subscription { watcher, all: self.clone() })
    }

    /// Ends each stream after what is queued for it.
    pub(super) fn close(&self) {
        lock(&self.0).closed = true;
        self.current().iter().for_each(|watcher| watcher.update(|inbox| inbox.closed = true));
    }

    fn current(&self) -> Vec<Arc<Watcher>> {
        lock(&self.0).watchers.clone()
    }
}

impl Watcher {
    fn update(&self, change: impl FnOnce(&mut Inbox)) {
        let mut inbox = lock(&self.inbox);
        change(&mut inbox);
        let reader = inbox.reader.take();
        drop(inbox);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    fn pop(&self) -> Option<Sample> {
        lock(&self.inbox).queue.pop()
    }
}

impl Stream for Subscription {
    type Item = Result<WatchResponse, Status>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut inbox = lock(&self.watcher.inbox);
        if inbox.queue.is_empty() {
            inbox.reader = Some(context.waker().clone());
            return if inbox.closed { Poll::Ready(None) } else { Poll::Pending };
        }
        let samples_missed = inbox.queue.take_missed();
        drop(inbox);

        let (mut samples, mut bytes) = (Vec::new(), 0);
        while bytes < MESSAGE_BYTES
            && let Some(sample) = self.watcher.pop()
        {
            let sample = wire::sample(&sample);
            bytes += sample.encoded_len();
            samples.push(sample);
        }
        let profile_type = self.watcher.profile_type.number();
        Poll::Ready(Some(Ok(WatchResponse { profile_type, samples_missed, samples })))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.all.0).watchers.retain(|watcher| !Arc::ptr_eq(watcher, &self.watcher));
        self.all.1.fetch_sub(1, Relaxed);
    }
}

/// A panic in one call must not spread to the pipeline's thread.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
