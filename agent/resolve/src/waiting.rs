//! The requests that are out, and who waits for each.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;

use crate::{
    process::SharedSpace,
    request::{Request, RequestId},
    time::Time,
};

/// How long a sample waits in all, and how long any waits for one request.
pub const DEADLINE: Duration = Duration::from_secs(30);
/// How long samples may wait, so that one reading of a file names more of them.
const NAMES_PAUSE: Duration = Duration::from_millis(2500);
/// A process's files on one device are read in turn. Its other requests for names are held back, to take
/// on the addresses that come in the meantime.
const NAMES_AT_ONCE: usize = 2;
/// After so long without a reply none is held back, so that a file that hangs does not stop the others.
const STALLED_AFTER: Duration = Duration::from_secs(2);

/// The address space that asks for names, and the device of the file.
type Line = (u64, u64);

/// One request, from when it is first wanted until its reply.
pub(crate) struct Outstanding<Waiter> {
    pub request: Arc<Request>,
    /// That of the first waiter.
    pub space: SharedSpace,
    line: Option<Line>,
    /// Each with when it began to wait for anything.
    pub waiters: Vec<(Waiter, Time)>,
    /// When it was sent. Those that come after that may have to ask again.
    pub sent: Option<Time>,
    /// The earliest of those beginnings.
    since: Time,
    is_overdue: bool,
}

pub(crate) struct Waiting<Waiter> {
    by_id: HashMap<RequestId, Outstanding<Waiter>>,
    unsent: Vec<(RequestId, Option<Line>)>,
    /// How many requests for names are out, and since when none has been answered.
    lines: HashMap<Line, (usize, Time)>,
    /// When names were last asked for, by request, where that was within the pause.
    named: HashMap<RequestId, Time>,
    /// The samples that had come by then wait for no pause.
    hurried: Time,
}

/// Says whether one sample may wait for something, or has to do without.
#[derive(Clone, Copy)]
pub(crate) struct Deadline<'a> {
    pub now: Time,
    pub may_wait: &'a dyn Fn(&Request) -> bool,
}

impl Deadline<'_> {
    /// Fails with `request` if the sample is to wait for it.
    pub fn wait(&self, request: Request) -> Result<(), Request> {
        if (self.may_wait)(&request) { Err(request) } else { Ok(()) }
    }
}

impl<Waiter> Waiting<Waiter> {
    pub fn new() -> Self {
        let (by_id, unsent, lines, named, hurried) = Default::default();
        Self { by_id, unsent, lines, named, hurried }
    }

    pub fn hurry(&mut self, until: Time) {
        self.hurried = self.hurried.max(until);
    }

    pub fn may_wait(&self, arrived: Time, id: RequestId, now: Time) -> bool {
        now.since(arrived) < DEADLINE && self.by_id.get(&id).is_none_or(|it| !it.is_overdue)
    }

    pub fn add(&mut self, request: Request, space: &SharedSpace, waiter: Waiter, arrived: Time) {
        let id = request.id(*space.borrow().id);
        let Some(known) = self.by_id.get_mut(&id) else {
            let line = match &request {
                Request::Names(it, ..) => {
                    Some((*space.borrow().id, it.region.region.backing.device()))
                }
                _ => None,
            };
            let (request, space, waiters) =
                (request.into(), space.clone(), vec![(waiter, arrived)]);
            let (sent, since, is_overdue) = (None, arrived, false);
            let new = Outstanding { request, space, line, waiters, sent, since, is_overdue };
            self.by_id.insert(id, new);
            return self.unsent.push((id, line));
        };
        if let (None, Some(first)) = (known.sent, Arc::get_mut(&mut known.request)) {
            first.absorb(request);
        }
        known.since = known.since.min(arrived);
        known.waiters.push((waiter, arrived));
    }

    /// Calls `send` with each request that is new. One for a file's names costs as much as dozens of
    /// addresses in it, so it comes a pause after the last, unless a sample has waited that long.
    pub fn send(&mut self, now: Time, mut send: impl FnMut(RequestId, &mut Outstanding<Waiter>)) {
        self.named.retain(|_, sent| now.since(*sent) < NAMES_PAUSE);
        let due = self.hurried.max(now - NAMES_PAUSE);
        self.unsent.retain(|(id, line)| {
            if let Some((out, since)) = line.and_then(|line| self.lines.get(&line))
                && *out >= NAMES_AT_ONCE
                && now.since(*since) < STALLED_AFTER
            {
                return true;
            }
            let Some(new) = self.by_id.get_mut(id) else { return false };
            if let Some(line) = line {
                if new.since > due && self.named.contains_key(id) {
                    return true;
                }
                self.named.insert(*id, now);
                self.lines.entry(*line).or_insert((0, now)).0 += 1;
            }
            new.sent = Some(now);
            send(*id, new);
            false
        });
    }

    /// Ends a request, because its reply has come.
    pub fn remove(&mut self, id: RequestId, now: Time) -> Option<Outstanding<Waiter>> {
        let ended = self.by_id.remove(&id)?;
        if let Some(line) = ended.line {
            self.lines.entry(line).and_modify(|it| *it = (it.0 - 1, now));
            self.lines.retain(|_, (out, _)| *out > 0);
        }
        Some(ended)
    }

    /// Has nobody wait for this request any more.
    pub fn give_up_on(&mut self, id: RequestId) {
        self.by_id.entry(id).and_modify(|it| it.is_overdue = true);
    }

    /// Takes those that may wait no longer.
    pub fn take_overdue(&mut self, now: Time) -> Vec<(Waiter, Time)> {
        let overdue = self.by_id.values_mut().flat_map(|it| {
            it.is_overdue |= it.sent.is_some_and(|sent| now.since(sent) >= DEADLINE);
            let all = it.is_overdue;
            it.waiters.extract_if(.., move |(_, arrived)| all || now.since(*arrived) >= DEADLINE)
        });
        overdue.collect()
    }

    /// When the one that has waited longest began to.
    pub fn since(&self) -> Option<Time> {
        self.by_id.values().flat_map(|it| &it.waiters).map(|(_, arrived)| *arrived).min()
    }

    pub fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.by_id.values().flat_map(|it| &it.waiters).map(|(waiter, _)| waiter)
    }
}
