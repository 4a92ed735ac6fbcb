//! Hands requests to the workers, and brings back their replies.

use std::{
    collections::VecDeque,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use cairn_resolve::{Event, ProcessLocation, Reply, Request, RequestId, Time};

use super::{
    answers::Answerer,
    post::Post,
    scheduler::{Demand, Medium, Scheduler},
    tuning::run_ahead,
    workers::Workers,
};
use crate::process::read_snapshot;

/// A request, whose it is, and when it was made.
type Job = (Arc<Request>, ProcessLocation, Time);

pub(super) struct Jobs {
    pub answerer: Arc<Answerer>,
    pub scheduler: Scheduler<RequestId, Job>,
    workers: Workers,
    events: Arc<Post<Event>>,
}

impl Jobs {
    /// Jobs that together take at most `memory` bytes, and tell `events` of their ends.
    pub fn new(answerer: Answerer, memory: u64, events: Post<Event>) -> Self {
        let events = Arc::new(events);
        let workers = Workers::new(answerer.readers.clone(), events.clone());
        Self { answerer: answerer.into(), scheduler: Scheduler::new(memory), workers, events }
    }

    /// Reads the mappings of `pids`, one after another. Those that are sampled do not wait for it.
    pub fn scan(&self, pids: Vec<u32>) -> io::Result<()> {
        let events = self.events.clone();
        thread::Builder::new().name("cairn-scan".into()).spawn(move || {
            run_ahead(false);
            let mut found =
                pids.into_iter().filter_map(|pid| Some((pid, read_snapshot(pid).ok()?)));
            found.all(|(pid, snapshot)| events.send(Event::Scanned(pid, snapshot)))
        })?;
        Ok(())
    }

    pub fn submit(
        &mut self,
        id: RequestId,
        request: Arc<Request>,
        process: ProcessLocation,
        now: Time,
    ) {
        let (urgent, medium) = match &*request {
            Request::Mappings | Request::Functions(_) => (true, Medium::Memory),
            Request::Open(reports) => (true, Medium::Device(reports[0].region.backing.device())),
            Request::Code(_) | Request::Engine | Request::Notes(_) | Request::NotedFrames(_) => {
                (true, Medium::Code(*process.space))
            }
            Request::Generated(..) => {
                (true, Medium::Tmp(process.root.as_ref().map_or(0, |root| root.mount)))
            }
            Request::Table(it, _) | Request::Rows(it, _) | Request::Names(it, ..) => {
                let region = &it.region.region;
                (
                    false,
                    Medium::Device(
                        region
                            .former
                            .as_deref()
                            .filter(|_| region.may_be_a_copy())
                            .unwrap_or(region)
                            .backing
                            .device(),
                    ),
                )
            }
            Request::DebugData(device, _) => (false, Medium::Device(*device)),
            Request::KernelNames(_) => (false, Medium::Kallsyms),
            Request::User(_) => (false, Medium::Users),
        };
        // No process's mappings hold up what is asked for all.
        let pid = if matches!(*request, Request::Functions(_)) { 0 } else { process.lineage[0] };
        let demand = Demand { urgent, pid, medium, memory: self.answerer.room_for(&request) };
        self.scheduler.submit(id, demand, (request, process, now), now);
    }

    /// Begins the jobs whose turn has come, and adds to `events` what is to be told of the others.
    pub fn dispatch(&mut self, now: Time, events: &mut VecDeque<Event>) {
        while let Some((id, (request, process, asked))) = self.scheduler.next(now) {
            // The jobs before it may have done its work.
            if let Some(reply) = self.answerer.answer_at_once(&request, &process, asked) {
                self.scheduler.finish(id);
                events.push_back(Event::Reply(id, reply));
                continue;
            }
            let answerer = self.answerer.clone();
            let job = move || {
                let reply = catch_unwind(AssertUnwindSafe(|| answerer.answer(&request, &process)));
                Event::Reply(id, reply.ok().flatten().unwrap_or(Reply::Nothing))
            };
            if let Err(error) = self.workers.run(Box::new(job)) {
                tracing::warn!("cannot start a thread: {error}");
                events.push_back(Event::Reply(id, Reply::Nothing));
            }
        }
        events.extend(self.scheduler.take_overdue(now).map(Event::Overdue));
        events.extend(self.scheduler.take_unwanted(now).map(|id| Event::Reply(id, Reply::Dropped)));
    }
}
