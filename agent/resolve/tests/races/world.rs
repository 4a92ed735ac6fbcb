//! A resolver on a made-up host. Its requests wait until the test has them answered.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use cairn_ebpf::{interpreted::Program, mapping_set::ARENA_BYTES};
use cairn_objects::DebugPlace;
use cairn_profile::{Frame, FrameKind, Labels, Reason, Sample};
use cairn_resolve::{
    ArenaMemory, Backing, Command, Contents, DatedName, Event, ObjectFile, ProcessLocation, Reply,
    Request, RequestId, Resolver, ResolverLimits, ResolverSettings, Time, fingerprint,
};
use cairn_runtimes::Absence;

use crate::{
    code::{self, Call, Library, Memory},
    host::Host,
};

pub const AMPLE: ResolverLimits =
    ResolverLimits { mappings: 1 << 24, names: 1 << 24, rows: 1 << 20, sleepers: 1 << 20 };
/// From the root in slot 0, through slot 1, and back.
pub const CALLS: [Call; 4] = [(0, 0), (0, 1), (1, 2), (0, 3)];

pub type Asked = (RequestId, Arc<Request>, ProcessLocation);

pub struct World {
    pub host: Host,
    pub resolver: Resolver,
    pub asked: Vec<Asked>,
    pub requests: usize,
    /// The libraries that cannot be opened any more.
    pub deleted: BTreeSet<Library>,
    /// What the perf map of every process says, if there is one.
    pub perf_map: Option<BTreeMap<u64, (String, Time)>>,
    /// What is put after each name, once debug data has been installed.
    pub debug_data: Option<&'static str>,
    /// Whether another build's is in its place until then.
    pub has_wrong_debug_file: bool,
    pub has_room_for_processes: bool,
    /// Whether each sample is wanted at once.
    pub is_watched: bool,
    /// Why no engine is found running.
    pub absence: Option<Absence>,
    files: BTreeMap<Library, Arc<ObjectFile>>,
    /// Those that the reader remembers.
    named: BTreeSet<Library>,
    /// The pid and the true names of each sample, by its time.
    taken: BTreeMap<Time, (u32, Vec<String>)>,
    pub delivered: Vec<Sample>,
    /// The tasks that it has asked to have walked again, and the periods that it has lost.
    pub given_up: (Vec<u64>, u64),
    /// The program whose processes do not wake the daemon, or zero.
    pub familiar: u64,
    /// The last program whose interpreter the kernel has been told of.
    pub program: Option<Program>,
}

impl World {
    pub fn new() -> Self {
        Self::with(AMPLE, 1, false)
    }

    pub fn with(limits: ResolverLimits, arenas: usize, names_jit_code_late: bool) -> Self {
        let (period, labels, running) = (Duration::from_millis(10), Labels::default(), Vec::new());
        let settings = ResolverSettings {
            period,
            wait_period: period,
            resident_interval: Duration::from_secs(1),
            resolution: period,
            labels,
            running,
            follows_all: true,
            names_jit_code_late,
            keeps_addresses: false,
            limits,
        };
        let arenas = (0..arenas)
            .map(|_| Box::new(Memory(vec![0; ARENA_BYTES as usize])) as Box<dyn ArenaMemory>);
        let host = Host { now: Time(1000 * 1_000_000_000), ..Host::default() };
        Self {
            resolver: Resolver::new(settings, Box::new(arenas), host.now),
            host,
            asked: Vec::new(),
            requests: 0,
            deleted: BTreeSet::new(),
            perf_map: None,
            debug_data: None,
            has_wrong_debug_file: false,
            has_room_for_processes: true,
            is_watched: true,
            absence: None,
            files: BTreeMap::new(),
            named: BTreeSet::new(),
            taken: BTreeMap::new(),
            delivered: Vec::new(),
            given_up: Default::default(),
            familiar: 0,
            program: None,
        }
    }

    pub fn sample(&mut self, pid: u32, calls: &[Call]) -> Time {
        let (time, names) = self.host.sample(pid, calls);
        self.taken.insert(time, (pid, names));
        time
    }

    /// Takes a sample, has everything answered, and gives what came of it.
    pub fn resolve(&mut self, pid: u32, calls: &[Call]) -> String {
        let time = self.sample(pid, calls);
        self.answer_all();
        self.stack(time).expect("the sample is delivered")
    }

    pub fn tell(&mut self, event: Event) {
        for command in self.resolver.handle(event, self.host.now) {
            match command {
                Command::Ask(id, request, process) => {
                    assert!(
                        self.asked.iter().all(|(other, ..)| *other != id),
                        "{request:?} is out twice"
                    );
                    self.asked.push((id, request, process));
                    self.requests += 1;
                }
                Command::Deliver(all) => self.delivered.extend(all.into_iter().map(|it| it.sample)),
                Command::SetProcess { space, .. } if !self.has_room_for_processes => {
                    self.tell(Event::ProcessRefused(space))
                }
                Command::SetProcess { global_pid, entry, .. } => {
                    self.host.tasks.entry(global_pid).and_modify(|task| task.entry = Some(entry));
                }
                Command::SetProgram(program) => self.program = Some(program),
                Command::SetFamiliar(_, program) => self.familiar = program,
                Command::WalkAgain(tasks, lost) => {
                    self.given_up.0.extend(tasks);
                    self.given_up.1 += lost;
                }
                Command::CheckAlive(mut pids) => {
                    pids.retain(|pid| !self.host.tasks.contains_key(pid));
                    self.tell(Event::Gone(pids, self.host.now));
                }
                _ => {}
            }
        }
    }

    pub fn drain(&mut self) {
        let batch = self.host.drain();
        self.tell(Event::Batch(batch, SystemTime::UNIX_EPOCH));
        if self.is_watched {
            self.tell(Event::Hurry);
        }
    }

    pub fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.host.now = self.host.now + Duration::from_secs(1);
            self.drain();
        }
    }

    pub fn answer_all(&mut self) {
        self.answer_all_but(|_| false);
    }

    /// Drains and answers, until only the requests that are `held` are out.
    pub fn answer_all_but(&mut self, held: impl Fn(&Request) -> bool) {
        for _ in 0..10_000 {
            self.drain();
            let Some(index) = self.asked.iter().position(|(_, request, _)| !held(request)) else {
                return;
            };
            let reply = self.read(index);
            self.tell(reply);
        }
        panic!("it never stops asking");
    }

    /// Takes a request, and gives the true answer of this moment.
    pub fn read(&mut self, index: usize) -> Event {
        let (id, request, process) = self.asked.remove(index);
        let reply = match &*request {
            Request::Mappings => {
                self.host.snapshot(process.lineage[0]).map_or(Reply::Nothing, Reply::Mappings)
            }
            Request::Open(reports) => {
                let open = |region: &cairn_resolve::Region| match region.backing {
                    Backing::File { inode, .. } if self.deleted.contains(&inode) => {
                        Contents::Failed {
                            reason: Reason::UnreadableFile,
                            at: self.host.now,
                            space: *process.space,
                        }
                    }
                    Backing::File { inode, .. } => {
                        let file =
                            self.files.entry(inode).or_insert_with(|| code::file(inode)).clone();
                        Contents::Elf { bias: file.bias(region).unwrap(), file }
                    }
                    _ => Contents::Raw,
                };
                Reply::Opened(reports.iter().map(|it| &*it.region).map(open).collect(), None)
            }
            Request::Table(it, _) | Request::Names(it, ..)
                if self.deleted.contains(&it.file.id.0) =>
            {
                Reply::Nothing
            }
            Request::Table(it, _) => {
                let table = code::table(it.file.id.0);
                Reply::Table(table.clone(), fingerprint(&table))
            }
            Request::Names(it, addresses, searches) => {
                let name = |at| code::name(it.file.id.0, at) + self.debug_data.unwrap_or_default();
                let frames = addresses
                    .iter()
                    .map(|at| vec![Frame::new(name(at.0), FrameKind::Native)])
                    .collect();
                let is_installed = self.debug_data.is_some();
                let is_new = self.named.insert(it.file.id.0);
                let place = DebugPlace::InRoot(0, it.file.path.with_extension("debug").into());
                let missed = match is_new || *searches {
                    true if is_installed || self.has_wrong_debug_file => None,
                    has_looked => Some(Vec::from_iter(has_looked.then_some(place))),
                };
                let supersedes = is_new || is_installed && *searches;
                Reply::Names { frames, lacks_debug_data: !is_installed, supersedes, missed }
            }
            Request::DebugData(_, files) => {
                let found = files.iter().filter(|it| self.debug_data.is_some() && !it.1.is_empty());
                Reply::DebugData(found.map(|(file, _)| *file).collect())
            }
            Request::Generated(addresses, _) => {
                let dated = |(name, since): &(String, Time)| DatedName {
                    frames: vec![Frame::new(&**name, FrameKind::Jit)],
                    since: *since,
                };
                let names = self
                    .perf_map
                    .as_ref()
                    .map(|map| addresses.iter().map(|at| map.get(at).map(dated)).collect());
                Reply::Generated(names, Duration::ZERO)
            }
            Request::Engine => {
                Reply::Engine(self.absence.clone().map_or(Ok(("Java 17".into(), [1; 18])), Err))
            }
            Request::NotedFrames(notes) if self.host.tasks.contains_key(&process.lineage[0]) => {
                let frames = |check| vec![Frame::new(format!("method{check}"), FrameKind::Java)];
                let read =
                    notes.iter().map(|it| (it.check == self.host.method).then(|| frames(it.check)));
                Reply::NotedFrames(read.collect(), Duration::ZERO)
            }
            Request::User(_) => Reply::User("root".into()),
            _ => Reply::Nothing,
        };
        Event::Reply(id, reply)
    }

    /// The sample of `time` as its names and then its reason, if it has been delivered.
    pub fn stack(&self, time: Time) -> Option<String> {
        let stack = &self.delivered.iter().find(|sample| time_of(sample) == time)?.stack;
        let names = stack.frames().iter().map(|frame| frame.name.to_string());
        Some(Vec::from_iter(names.chain(stack.incomplete().map(|it| format!("({it})")))).join(" "))
    }

    pub fn fault(&self, name: &str) -> u64 {
        self.resolver.accounts().faults.iter().find(|(it, _)| *it == name).unwrap().1
    }

    pub fn memory(&self, budget: &str) -> u64 {
        self.resolver.accounts().memory.iter().find(|(it, _)| *it == budget).unwrap().1
    }

    /// Ends sampling. The requests that are still out are never answered.
    pub fn end(&mut self) {
        self.drain();
        self.tell(Event::End);
        for _ in 0..=cairn_resolve::DEADLINE.as_secs() {
            self.host.now = self.host.now + Duration::from_secs(1);
            self.tell(Event::Tick);
        }
        assert!(!self.resolver.is_waiting());
    }

    /// Each sample has come out once, with only its own frames, and with all unless it is marked.
    pub fn assert_all_true(&self) {
        let mut times = Vec::from_iter(self.delivered.iter().map(time_of));
        times.sort();
        assert_eq!(times, Vec::from_iter(self.taken.keys().copied()));
        for sample in &self.delivered {
            let ((pid, truth), frames) = (&self.taken[&time_of(sample)], sample.stack.frames());
            // A frame without a name has its file's, and an offset.
            let is_true = |(frame, name): (&Arc<Frame>, &String)| {
                let unnamed = frame
                    .name
                    .split_once("+0x")
                    .map(|(file, at)| (file, u64::from_str_radix(at, 16).unwrap()));
                *name
                    == unnamed.map_or(frame.name.to_string(), |(file, at)| {
                        code::name(file[3..].parse().unwrap(), at)
                    })
            };
            let is_long_enough = frames.len() == truth.len()
                || (frames.len() < truth.len() && sample.stack.incomplete().is_some());
            let stack = self.stack(time_of(sample));
            assert!(
                is_long_enough && frames.iter().rev().zip(truth.iter().rev()).all(is_true),
                "{stack:?} for {truth:?}"
            );
            assert_eq!(sample.labels.get(Labels::PID), pid.to_string());
        }
    }
}

fn time_of(sample: &Sample) -> Time {
    Time(sample.time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64)
}

/// What [`CALLS`] are called with these libraries in the two slots.
pub fn whole(first: Library, second: Library) -> String {
    format!("lib{first}:0 lib{first}:1 lib{second}:2 lib{first}:3")
}
