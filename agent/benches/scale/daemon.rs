//! The resolver and the store with the default budget, and made-up answers to their requests.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cairn_ebpf::mapping_set::ARENA_BYTES;
use cairn_host::pipeline::Budget;
use cairn_profile::{Frame, FrameKind, Labels};
use cairn_resolve::{
    ArenaMemory, Backing, Command, Contents, Event, ObjectFile, ProcessLocation, Reply, Request,
    RequestId, Resolver, ResolverSettings, Time, fingerprint,
};
use cairn_store::{FreeSpace, Store, StoreSettings, StoreWriter};
use rustix::time::{ClockId, clock_gettime};

use crate::{
    code::{self, Library, Memory},
    host::{FREQUENCY, Host},
};

/// An agent writes before its 4 s are over when much is waiting.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

/// What it has done and taken so far.
#[derive(Clone, Default)]
pub struct Tally {
    pub busy: Duration,
    pub taken: u64,
    /// Those that are whole, and have all their names.
    pub right: u64,
    pub requests: u64,
    /// The most bytes, by the name of the budget.
    pub memory: BTreeMap<&'static str, u64>,
}

pub struct Daemon {
    pub resolver: Resolver,
    pub store: Store,
    writer: StoreWriter,
    written: Time,
    asked: Vec<(RequestId, Arc<Request>, ProcessLocation)>,
    files: HashMap<Library, Arc<ObjectFile>>,
    pub tally: Tally,
}

impl Daemon {
    pub fn new(budget: Budget, data: &Path, now: Time) -> anyhow::Result<Self> {
        let period = Duration::from_secs(1) / FREQUENCY;
        let settings = ResolverSettings {
            period,
            wait_period: period,
            resident_interval: period,
            resolution: period,
            labels: Labels::default(),
            running: Vec::new(),
            follows_all: true,
            names_jit_code_late: false,
            keeps_addresses: false,
            limits: budget.resolver(),
        };
        let arenas = (0..budget.arenas())
            .map(|_| Box::new(Memory(vec![0; ARENA_BYTES as usize])) as Box<dyn ArenaMemory>);
        let (store, writer) = Store::open(StoreSettings {
            min_free: FreeSpace::Bytes(0),
            memory: budget.store as usize,
            recent_memory: budget.recent as usize,
            ..StoreSettings::new(data)
        })?;
        let (resolver, (asked, files, tally)) =
            (Resolver::new(settings, Box::new(arenas), now), Default::default());
        Ok(Self { resolver, store, writer, written: now, asked, files, tally })
    }

    /// Answers what was asked in the last step, and takes the batch of the next.
    pub fn step(&mut self, host: &mut Host, length: Duration) {
        for (id, request, process) in std::mem::take(&mut self.asked) {
            let reply = self.answer(host, &request, &process);
            self.tell(host, Event::Reply(id, reply));
        }
        let batch = host.run(length);
        self.tally.taken += batch.samples.len() as u64;
        self.tell(host, Event::Batch(batch, SystemTime::UNIX_EPOCH));
        if host.now.since(self.written) >= WRITE_INTERVAL {
            let covered = [std::mem::replace(&mut self.written, host.now), host.now]
                .map(|time| SystemTime::UNIX_EPOCH + Duration::from_nanos(time.0));
            self.note_memory([("store", self.store.status().memory as u64)]);
            timed(&mut self.tally.busy, || self.writer.flush(covered[0]..covered[1], 0));
        }
    }

    fn tell(&mut self, host: &mut Host, event: Event) {
        for command in timed(&mut self.tally.busy, || self.resolver.handle(event, host.now)) {
            match command {
                Command::Ask(id, request, process) => {
                    self.asked.push((id, request, process));
                    self.tally.requests += 1;
                }
                Command::Deliver(all) => {
                    let samples = Vec::from_iter(all.into_iter().map(|it| it.sample));
                    let right = samples.iter().filter(|it| {
                        it.stack.incomplete().is_none()
                            && it.stack.frames().iter().all(|frame| frame.line > 0)
                    });
                    self.tally.right += right.count() as u64;
                    let store = &self.store;
                    timed(&mut self.tally.busy, move || store.add(&samples));
                }
                Command::SetProcess { global_pid, entry, .. } => host.teach(global_pid, entry),
                Command::CheckAlive(mut pids) => {
                    pids.retain(|pid| !host.is_alive(*pid));
                    self.tell(host, Event::Gone(pids, host.now));
                }
                Command::Report(accounts) => self.note_memory(accounts.memory),
                _ => {}
            }
        }
    }

    fn note_memory(&mut self, used: impl IntoIterator<Item = (&'static str, u64)>) {
        for (budget, bytes) in used {
            let most = self.tally.memory.entry(budget).or_default();
            *most = bytes.max(*most);
        }
    }

    fn answer(&mut self, host: &mut Host, request: &Request, process: &ProcessLocation) -> Reply {
        match request {
            Request::Mappings => {
                host.snapshot(process.lineage[0]).map_or(Reply::Nothing, Reply::Mappings)
            }
            Request::Open(reports) => {
                let contents = reports.iter().map(|report| {
                    let Backing::File { inode, .. } = report.region.backing else {
                        return Contents::Raw;
                    };
                    let file = self.files.entry(inode).or_insert_with(|| code::file(inode)).clone();
                    file.bias(&report.region)
                        .map_or(Contents::Raw, |bias| Contents::Elf { file, bias })
                });
                Reply::Opened(contents.collect(), None)
            }
            Request::Table(it, _) => {
                let table = code::table(it.file.id.0);
                Reply::Table(table.clone(), fingerprint(&table))
            }
            Request::Names(it, addresses, _) => {
                let frames = addresses.iter().map(|at| {
                    let name = format!("some::module::{}", code::name(it.file.id.0, at.0));
                    vec![Frame { line: at.0 as u32, ..Frame::new(name, FrameKind::Native) }]
                });
                Reply::Names {
                    frames: frames.collect(),
                    lacks_debug_data: false,
                    supersedes: false,
                    missed: None,
                }
            }
            Request::User(_) => Reply::User("root".into()),
            _ => Reply::Nothing,
        }
    }
}

/// Adds the CPU time of `work` to `busy`.
fn timed<T>(busy: &mut Duration, work: impl FnOnce() -> T) -> T {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let (began, result) = (now(), work());
    *busy += now() - began;
    result
}
