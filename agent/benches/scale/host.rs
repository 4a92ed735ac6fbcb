//! A large host, made up, and what its kernel would report.
//!
//! Each service has 50 threads and 20 files. Each brief process is forked from one, has 5 files, and runs
//! for 20 ms. There are 50 programs of each kind, with 2,000 stacks of about 40 frames.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use bytemuck::Zeroable;
use cairn_ebpf::{
    process::{Identity, Process},
    record::{Deferral, End, Measure, PAGE_BYTES, SampleRecord},
};
use cairn_resolve::{
    Backing, Batch, ByteAccount, Change, ProcessEvent, RawSample, Region, SharedPages, Snapshot,
    StackCopy, Time,
};
use cairn_unwind_tables::{Pc, register};
use fastrand::Rng;

use crate::code::{self, Library};

pub const FREQUENCY: u32 = 19;
const THREADS_PER_SERVICE: u32 = 50;
const FILES: [u64; 2] = [20, 5];
const BRIEF_LIFE: Duration = Duration::from_millis(20);
const PROGRAMS: u64 = 50;
const STACKS: usize = 2000;
const STACK_TOP: u64 = 0x7fff_0000_0000;

/// How much goes on.
#[derive(Clone, Copy)]
pub struct Load {
    pub cpus: u32,
    pub threads: u32,
    pub execs_per_second: u32,
}

/// A frame: which of its process's files it is in, and where.
type Call = (u64, u64);

struct Task {
    identity: Identity,
    program: u64,
    is_brief: bool,
    cgroup: Arc<str>,
    /// What the kernel has been taught.
    entry: Option<Process>,
}

pub struct Host {
    pub now: Time,
    load: Load,
    random: Rng,
    /// By whether they are brief and by program, innermost first.
    stacks: [Vec<Vec<Vec<Call>>>; 2],
    tasks: HashMap<u32, Task>,
    services: u32,
    /// Each with when it ends.
    brief: VecDeque<(u32, Time)>,
    last_pid: u32,
    batch: Batch,
    /// The samples and the processes that are due, with their fractions.
    due: [f64; 2],
    copies: (Arc<ByteAccount>, SharedPages),
}

impl Task {
    /// The first is the program. It shares half of the others with all programs.
    fn library(&self, file: u64) -> Library {
        let own = 1000 + (2 * self.program + u64::from(self.is_brief)) * FILES[0];
        if file.is_multiple_of(2) { own + file } else { 100 + file }
    }

    fn start(&self, file: u64) -> u64 {
        (0x7f00_0000 + self.identity.start_time % 0x10_0000 * 64 + 2 * file) << 16
    }

    fn regions(&self) -> impl Iterator<Item = Region> {
        (0..FILES[usize::from(self.is_brief)]).map(|file| {
            let (start, library) = (self.start(file), self.library(file));
            let path = format!("/usr/lib/x86_64-linux-gnu/libname{library}.so.1");
            Region::new(start..start + PAGE_BYTES, 0, Backing::new(1, library, path.as_bytes()))
        })
    }
}

impl Host {
    pub fn new(load: Load) -> Self {
        let mut random = Rng::with_seed(1);
        let stacks = FILES.map(|files| (0..PROGRAMS).map(|_| stacks(&mut random, files)).collect());
        let mut host = Self {
            now: Time(1_000_000_000_000),
            load,
            random,
            stacks,
            tasks: HashMap::new(),
            services: load.threads / THREADS_PER_SERVICE,
            brief: VecDeque::new(),
            last_pid: 0,
            batch: Batch::default(),
            due: [0.0; 2],
            copies: (ByteAccount::new(u64::MAX / 2), SharedPages::default()),
        };
        (0..host.services).for_each(|_| _ = host.start(None));
        host
    }

    /// What happens in the next `step`.
    pub fn run(&mut self, step: Duration) -> Batch {
        let end = self.now + step;
        let rates = [self.load.cpus * FREQUENCY, self.load.execs_per_second];
        let [samples, execs] = [0, 1].map(|at| {
            self.due[at] = self.due[at].fract() + f64::from(rates[at]) * step.as_secs_f64();
            self.due[at] as u32
        });
        while let Some((pid, _)) = self.brief.pop_front_if(|(_, ends)| *ends < self.now) {
            self.report(pid, Change::Exit);
            self.tasks.remove(&pid);
        }
        for _ in 0..execs {
            let parent = self.random.u32(1..=self.services);
            let pid = self.start(Some(parent));
            self.brief.push_back((pid, self.now + BRIEF_LIFE));
        }
        for _ in 0..samples {
            let brief = self.brief.get(self.random.usize(..self.load.cpus as usize));
            let pid = brief.map_or_else(|| self.random.u32(1..=self.services), |(pid, _)| *pid);
            self.sample(pid);
        }
        self.now = self.now.max(end);
        Batch { until: self.now, ..std::mem::take(&mut self.batch) }
    }

    pub fn is_alive(&self, pid: u32) -> bool {
        self.tasks.contains_key(&pid)
    }

    pub fn teach(&mut self, pid: u32, entry: Process) {
        self.tasks.entry(pid).and_modify(|task| task.entry = Some(entry));
    }

    pub fn snapshot(&mut self, pid: u32) -> Option<Snapshot> {
        let time = self.tick()..self.tick();
        let regions = self.tasks.get(&pid)?.regions().collect();
        Some(Snapshot { time, regions, shared: Vec::new(), executable: None })
    }

    fn start(&mut self, parent: Option<u32>) -> u32 {
        self.last_pid += 1;
        let (pid, program) = (self.last_pid, self.random.u64(..PROGRAMS));
        let cgroup = parent.map_or_else(
            || format!("/kubepods.slice/pod{pid:032}.slice/cri-containerd-{pid:064}.scope").into(),
            |parent| self.tasks[&parent].cgroup.clone(),
        );
        let identity = Identity { start_time: self.tick().0, exec_count: 1 };
        let task = Task { identity, program, is_brief: parent.is_some(), cgroup, entry: None };
        let birth = parent.map(|parent| Change::Fork { parent }).into_iter().chain([Change::Exec]);
        birth.chain(task.regions().map(Change::Map)).for_each(|it| self.report(pid, it));
        self.tasks.insert(pid, task);
        pid
    }

    fn sample(&mut self, pid: u32) {
        let (time, task) = (self.tick(), &self.tasks[&pid]);
        let rank = (self.random.f64().powi(2) * STACKS as f64) as usize;
        let calls = &self.stacks[usize::from(task.is_brief)][task.program as usize][rank];
        let address = |(file, offset): &Call| task.start(*file) + offset;
        let set = task.entry.map(|it| it.set).filter(|set| set.salt != 0);
        let copy = set.is_none().then(|| {
            let pc = address(&calls[0]);
            let mut deferral = Deferral { pc: Pc::interrupted_at(pc), ..Deferral::zeroed() };
            deferral.registers[usize::from(register::RSP)] = STACK_TOP;
            deferral.registers[usize::from(register::RIP)] = pc;
            let words = calls.windows(2).flat_map(|pair| {
                let locals = code::frame_bytes(task.library(pair[0].0)) as usize / 8 - 1;
                std::iter::repeat_n(0, locals).chain([address(&pair[1]) + 1])
            });
            let bytes = Vec::from_iter(words.flat_map(u64::to_ne_bytes));
            let mut copy = StackCopy::new(deferral, &self.copies.0)?;
            copy.add((STACK_TOP, &bytes), false, &mut self.copies.1).map(|()| copy)
        });
        let walked = calls.iter().take(if set.is_some() { usize::MAX } else { 1 });
        let user_frames = Vec::from_iter(walked.map(address).map(Pc::interrupted_at));
        let thread = if task.is_brief { 0 } else { self.random.u32(..THREADS_PER_SERVICE) };
        let record = SampleRecord {
            time: time.0,
            measure: Measure { periods: 1, ..Measure::zeroed() },
            identity: task.identity,
            set_as_of: set.map_or(0, |set| set.as_of),
            pid,
            global_pid: pid,
            tid: (pid + (thread << 20)).into(),
            comm: name(format!("program-{}", task.program)),
            thread: name(format!("worker-{thread}")),
            end: if set.is_some() { End::ROOT } else { End::DEFERRED },
            user_frames: user_frames.len() as u32,
            executable_pages: FILES[usize::from(task.is_brief)],
            ..SampleRecord::zeroed()
        };
        self.batch.samples.push(RawSample {
            record,
            user_frames,
            kernel_frames: Vec::new(),
            interpreted: None,
            stack_pointers: Vec::new(),
            notes: Vec::new(),
            copy: copy.flatten(),
            cgroup: Some(task.cgroup.clone()),
            cgroup_number: 0,
            charge: None,
        });
    }

    fn report(&mut self, pid: u32, change: Change) {
        let time = self.tick();
        self.batch.events.push(ProcessEvent { time, pid, change });
    }

    /// No two things happen at the same time.
    fn tick(&mut self) -> Time {
        self.now.0 += 1;
        self.now
    }
}

/// Each leaves an earlier one in its last eight frames. Only the first function of a file is a root.
fn stacks(random: &mut Rng, files: u64) -> Vec<Vec<Call>> {
    let call = |random: &mut Rng| (random.u64(..files), 256 + 64 * random.u64(..60));
    let first = (0..32).map(|_| call(random)).chain([(0, 16)]);
    let mut stacks = vec![Vec::from_iter(first)];
    while stacks.len() < STACKS {
        let earlier = &stacks[random.usize(..stacks.len())];
        let kept = &earlier[random.usize(..8).min(earlier.len() - 1)..];
        let own = (0..random.usize(1..9)).map(|_| call(random));
        stacks.push(own.chain(kept.iter().copied()).collect());
    }
    stacks
}

fn name(text: String) -> [u8; 16] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))
}
