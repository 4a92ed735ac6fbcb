//! The thread that empties the kernel's rings. It waits for nothing else.

use std::{
    mem::offset_of,
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc,
        atomic::{
            AtomicU8,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::{Duration, Instant},
};

use aya::maps::{MapData, RingBuf};
use cairn_ebpf::cpu::Cpu;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};

use cairn_resolve::{Batch, ByteAccount, ProcessEvent, Time};

use super::{
    functions::SentFunctions,
    programs::Programs,
    queue::Queue,
    raw::Assembler,
    shared::CpuMemory,
    sources::Sources,
    sweeper::Sweeps,
    timers::{Sampler, Timers, loss, wake_for},
};
use crate::clock;

/// A look at the rings that is later than this is counted as a stall.
const STALL: Duration = Duration::from_secs(1);

/// After so long without a sample, the rings are read only about this often, or when one comes.
const IDLE: Duration = Duration::from_secs(5);

/// The longest pause between looks at the side band, unless nothing is sampled.
const MAX_INTERVAL: Duration = Duration::from_millis(500);
/// How many times longer the pauses are while nothing presses. Each wake-up finds the caches cold.
const CALM_FACTOR: u32 = 3;

/// Makes the draining thread pass on a batch at once.
#[derive(Clone)]
pub struct Waker(Arc<(OwnedFd, AtomicU8)>);

/// How far the thread has been told to go with stopping.
const TICKS_ENDED: u8 = 1;
const STOPPED: u8 = 2;

impl Waker {
    /// Asks for a batch.
    pub fn wake(&self) {
        // The counter cannot overflow in any lifetime.
        let _ = rustix::io::write(&self.0.0, &1u64.to_ne_bytes());
    }

    /// Stops the timers.
    pub fn end_ticks(&self) {
        self.0.1.fetch_max(TICKS_ENDED, SeqCst);
        self.wake();
    }

    /// Asks for the last batch.
    pub fn stop(&self) {
        self.0.1.store(STOPPED, SeqCst);
        self.wake();
    }
}

/// The timers and the rings.
pub struct Drain {
    poll: OwnedFd,
    waker: Waker,
    /// How often the side band is looked at, and how long samples wait if it has nothing.
    interval: Duration,
    patience: Duration,
    timers: Timers,
    ring: RingBuf<MapData>,
    cpus: Vec<Arc<CpuMemory>>,
    sweeps: Arc<Sweeps>,
    log: Option<aya_log::EbpfLogger<&'static dyn log::Log>>,
    assembler: Assembler,
    queue: Arc<Queue>,
    /// Events from after the last batch's time. One before them may be in a ring already read.
    early: Vec<ProcessEvent>,
    until: Time,
}

impl Drain {
    /// Starts the timers that run `sampler`. Interpreted functions count against `functions`.
    pub fn start(
        (programs, sources): (&mut Programs, &Sources),
        sampler: Sampler,
        queue: Arc<Queue>,
        functions: Arc<ByteAccount>,
    ) -> anyhow::Result<Self> {
        let ring = RingBuf::try_from(programs.take_map("SAMPLES")?)?;
        let poll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let waker = Waker(Arc::new((eventfd(0, EventfdFlags::CLOEXEC)?, AtomicU8::new(0))));
        let (period, ring_bytes) = (sampler.period, programs.sizes.side_band_bytes);
        let timers = Timers::start(sampler, ring_bytes, queue.clone(), poll.as_fd())?;
        wake_for(poll.as_fd(), ring.as_fd())?;
        wake_for(poll.as_fd(), waker.0.0.as_fd())?;
        Ok(Self {
            poll,
            waker,
            // Until the side band is read, the kernel walks replaced code by its old rules.
            interval: (period * 10).clamp(Duration::from_millis(10), MAX_INTERVAL),
            // The fewer the batches, the fewer the wake-ups and the jobs that look up names.
            patience: (period * 100).clamp(Duration::from_millis(10), Duration::from_secs(1)),
            timers,
            ring,
            cpus: sources.spontaneous().chain([programs.map_cpus()?.into()]).collect(),
            sweeps: Arc::default(),
            log: aya_log::EbpfLogger::init(&mut programs.ebpf).ok(),
            assembler: Assembler::new(
                SentFunctions::new(programs.map_sent_codes()?, functions),
                queue.clone(),
            ),
            queue,
            early: Vec::new(),
            until: clock::now(),
        })
    }

    /// A handle for other threads.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Where the sweeping thread leaves what is to go with the next batch.
    pub fn sweeps(&self) -> Arc<Sweeps> {
        self.sweeps.clone()
    }

    /// Hands batches to `pass_on`, until that returns false or [`Waker::stop`] is called. They are
    /// fewer while `is_calm`.
    pub fn run(mut self, is_calm: impl Fn() -> bool, mut pass_on: impl FnMut(Batch) -> bool) {
        let (mut sampled, mut looked, mut had_asked) = (self.until, self.until, false);
        loop {
            // A sample that was under way when it first asked is there one short pause later.
            let has_asked = self.until.since(sampled) > IDLE && self.ask_to_be_woken();
            let is_idle = std::mem::replace(&mut had_asked, has_asked) && has_asked;
            let factor = if is_calm() { CALM_FACTOR } else { 1 };
            let interval = (self.interval * factor).min(MAX_INTERVAL);
            let pause = if is_idle { IDLE } else { interval };
            let is_woken = self.wait(pause, is_idle);
            let now = clock::now();
            let away = now.since(std::mem::replace(&mut looked, now));
            self.queue.stalls.fetch_add((away > pause + STALL).into(), Relaxed);
            self.early.extend(self.timers.mend(now, self.poll.as_fd()));
            let is_quiet = !is_woken && self.early.is_empty() && !self.timers.have_records();
            if is_quiet && now.since(self.until) + interval / 2 < self.patience * factor {
                continue;
            }
            let stage = self.waker.0.1.load(SeqCst);
            if stage >= TICKS_ENDED {
                self.timers.stop();
            }
            let stopping = stage == STOPPED;
            let batch = self.read();
            if !batch.samples.is_empty() {
                sampled = batch.until;
            }
            if !pass_on(batch) || stopping {
                return;
            }
        }
    }

    /// Waits for up to `pause`, and says whether it was woken.
    ///
    /// No timer fires in the first period after a draw. So draws keep their own random times, and
    /// lead to no work, which would go unsampled.
    fn wait(&mut self, pause: Duration, is_idle: bool) -> bool {
        let end = Instant::now() + pause;
        let mut ready = [std::mem::MaybeUninit::uninit(); 64];
        loop {
            let draw = self.timers.redraw(is_idle);
            // While it is idle, one wake-up serves for both.
            let is_last = draw >= end || (is_idle && draw + pause / 2 >= end);
            let until = draw.min(end);
            let timeout = Timespec::try_from(until.duration_since(Instant::now())).ok();
            // A signal ends the wait early, which does no harm.
            let woken = epoll::wait(&self.poll, &mut ready, timeout.as_ref());
            let is_woken = !woken.is_ok_and(|(ready, _)| ready.is_empty());
            if is_woken || is_last {
                return is_woken;
            }
        }
    }

    /// Has each CPU's next sample wake this thread, and says whether none has come before that.
    fn ask_to_be_woken(&self) -> bool {
        let wakes = self.cpus.iter().flat_map(|it| it.words(offset_of!(Cpu, wakes)));
        wakes.for_each(|wakes| wakes.store(1, SeqCst));
        let mut ring = [PollFd::new(&self.ring, PollFlags::IN)];
        poll(&mut ring, Some(&Timespec::default())) == Ok(0)
    }

    /// Samples are read first, so that the side band has caught up with all of them. Sweeps are
    /// taken before that, for the same reason.
    fn read(&mut self) -> Batch {
        let sweeps = self.sweeps.take(&self.queue);
        let mut samples = Vec::new();
        while let Some(record) = self.ring.next() {
            samples.extend(self.assembler.take(&record));
        }
        if let Some(log) = &mut self.log {
            log.flush();
        }
        let since = std::mem::replace(&mut self.until, clock::now());
        self.assembler.functions.expire(self.until);
        let mut events = std::mem::take(&mut self.early);
        let size = self.timers.read(since, &mut events);
        let charge = self.queue.bytes.charge(size);
        if charge.is_none() && !events.is_empty() {
            self.queue.lost_records.fetch_add(events.len() as u64, Relaxed);
            events = vec![loss(since)];
        }
        events.sort_by_key(|event| event.time);
        self.early = events.split_off(events.partition_point(|event| event.time <= self.until));
        Batch { until: self.until, events, samples, sweeps, charge }
    }
}
