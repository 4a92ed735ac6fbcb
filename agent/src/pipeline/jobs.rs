//! The work that reads another process or a file, and so may take any time.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    rc::Rc,
    sync::Arc,
    thread,
};

use cairn_unwind_tables::{Cfi, Error, FileAddress, Table};
use crossbeam_channel::Sender;

use super::{
    naming::{Namer, Names},
    need::{Need, Want},
    scheduler::{Owner, Scheduler},
    waiting::Waiters,
    workers::{Job, Workers},
};
use crate::{
    clock::Time,
    process::{Contents, Files, MappedFile, Root, Roots, Snapshot, reason_for},
    profile::{Frame, Reason},
    sampler::Tables,
    symbols::{DebugSearch, Debuginfod, KernelSymbols, read_cfi},
};

/// How many of a process's files are opened along with the first that is wanted, while it lives.
const OPENED_AHEAD: usize = 16;

/// What a job found. Lists are in the order of the wants.
pub(super) enum Found {
    Mappings(io::Result<Snapshot>),
    Files(Option<Arc<Root>>, Vec<Contents>),
    Table(Result<(Table, blake3::Hash), Reason>),
    Cfi(Result<Cfi, Reason>),
    Names(Box<Namer>, Vec<Vec<Frame>>),
    KernelNames(Box<KernelSymbols>, Vec<Frame>),
    /// The job panicked, had no thread, or read a file that changed meanwhile.
    Nothing,
}

/// A message from a worker.
pub(super) enum Report {
    Done(Need, Found),
    /// The mappings of a process that ran before cairn.
    Scanned(u32, Snapshot),
}

/// Reports when it is dropped, so that a need ends whatever becomes of its job.
struct Reply {
    to: Sender<Report>,
    need: Need,
    found: Found,
}

impl Drop for Reply {
    fn drop(&mut self) {
        let found = std::mem::replace(&mut self.found, Found::Nothing);
        // Nobody listens once the pipeline has stopped.
        let _ = self.to.send(Report::Done(self.need, found));
    }
}

pub(super) struct Jobs {
    pub scheduler: Scheduler<Need, Job>,
    pub files: Arc<Files>,
    workers: Workers,
    reports: Sender<Report>,
    library: Arc<Library>,
    /// The most memory that naming one file may take.
    names_limit: usize,
}

impl Jobs {
    pub fn new(
        reports: Sender<Report>,
        debuginfod: Option<Arc<Debuginfod>>,
        names_limit: usize,
    ) -> io::Result<Self> {
        let (scheduler, workers) = (Scheduler::new(), Workers::new());
        let (files, library) =
            (Arc::default(), Arc::new(Library { roots: Roots::new()?, debuginfod }));
        Ok(Self { scheduler, files, workers, reports, library, names_limit })
    }

    /// Reads the mappings of `pids`, one after another. Those that are sampled do not wait for it.
    pub fn scan(&self, pids: Vec<u32>) -> io::Result<()> {
        let reports = self.reports.clone();
        thread::Builder::new().name("cairn-scan".into()).spawn(move || {
            let mut found =
                pids.into_iter().filter_map(|pid| Some((pid, Snapshot::read(pid).ok()?)));
            found.all(|(pid, snapshot)| reports.send(Report::Scanned(pid, snapshot)).is_ok())
        })?;
        Ok(())
    }

    /// Queues the job for `need`, and leaves in `waiters` the wants that it will answer.
    pub fn submit(&mut self, need: Need, waiters: &mut Waiters, names: &mut Names) {
        let pid = waiters.space.pid;
        let (root, library) = (waiters.space.root.borrow().clone(), self.library.clone());
        let work: Box<dyn FnOnce() -> Found + Send> = match merge(&mut waiters.wants) {
            Some(Want::Mappings) | None => Box::new(move || Found::Mappings(Snapshot::read(pid))),
            Some(Want::File(_)) => Box::new(self.open_files(need, waiters)),
            Some(Want::Table(file, _)) => reading(file, move |file| {
                let table = library
                    .cfi(file, root.as_deref())
                    .and_then(|cfi| Table::build(&file.elf, &cfi));
                Found::Table(logged(file, table).map(|table| {
                    let fingerprint = Tables::fingerprint(&table);
                    (table, fingerprint)
                }))
            }),
            Some(Want::Cfi(file)) => reading(file, move |file| {
                Found::Cfi(logged(file, library.cfi(file, root.as_deref())))
            }),
            Some(Want::Names(file, addresses)) => {
                let (mut namer, addresses) = (Box::new(names.lend(file)), addresses.clone());
                let limit = self.names_limit;
                reading(file, move |file| {
                    let named = library.search(file, root.as_deref(), |search| {
                        namer.name(file, search, limit, &addresses)
                    });
                    Found::Names(namer, named)
                })
            }
            Some(Want::KernelNames(addresses)) => {
                let (mut symbols, addresses) = (Box::new(names.lend_kernel()), addresses.clone());
                Box::new(move || {
                    let named = symbols.name(&addresses);
                    Found::KernelNames(symbols, named)
                })
            }
        };
        let (urgent, device) = match need {
            Need::Mappings { .. } => (true, 0),
            Need::Files { device, .. } => (true, device),
            Need::Table(file) | Need::Cfi(file) | Need::Names(file) => (false, file.device),
            Need::KernelNames => (false, 0),
        };
        let reply = Reply { to: self.reports.clone(), need, found: Found::Nothing };
        let job = move || {
            let mut reply = reply;
            // A parser's panic costs the file that caused it.
            reply.found = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Found::Nothing);
        };
        self.scheduler.submit(need, Owner { urgent, pid, device }, Box::new(job));
    }

    /// Begins the jobs whose turn has come.
    pub fn dispatch(&mut self, now: Time) {
        while let Some(job) = self.scheduler.next(now) {
            if let Err(error) = self.workers.run(job) {
                tracing::warn!("cannot start a thread: {error}");
            }
        }
    }

    fn open_files(
        &self,
        need: Need,
        waiters: &mut Waiters,
    ) -> impl FnOnce() -> Found + Send + use<> {
        let space = &waiters.space;
        let history = space.history.borrow();
        let unopened = history.present().iter().map(|mapping| &mapping.origin);
        let unopened =
            unopened.filter(|origin| matches!(*origin.contents.borrow(), Contents::Unopened));
        let ahead = unopened.map(|origin| Want::File(origin.clone()));
        waiters.wants.extend(ahead.filter(|want| want.need(space.id) == need).take(OPENED_AHEAD));
        let mut seen = foldhash::HashSet::default();
        waiters
            .wants
            .retain(|want| matches!(want, Want::File(origin) if seen.insert(Rc::as_ptr(origin))));
        let regions = waiters.wants.iter().filter_map(|want| match want {
            Want::File(origin) => Some((origin.region.clone(), origin.seen)),
            _ => None,
        });
        let regions: Vec<_> = regions.collect();

        let (pid, files, library) = (space.pid, self.files.clone(), self.library.clone());
        let root_id =
            waiters.samples.first().map_or(bytemuck::Zeroable::zeroed(), |s| s.raw.record.root);
        // A process that has changed its root since may have mapped the file under the old one.
        let earlier_root = space.root.borrow().clone();
        move || {
            let root = library.roots.get(root_id, pid).or(earlier_root);
            let opened = regions
                .iter()
                .map(|(region, seen)| files.open(pid, root.as_deref(), region, *seen));
            let opened = opened.collect();
            Found::Files(root, opened)
        }
    }
}

/// Gathers the addresses that are to be named into the first want, and returns that.
fn merge(wants: &mut [Want]) -> Option<&Want> {
    fn gather<T: Ord>(all: &mut Vec<T>, more: impl Iterator<Item = Vec<T>>) {
        all.extend(more.flatten());
        all.sort_unstable();
        all.dedup();
    }
    let (first, rest) = wants.split_first_mut()?;
    match first {
        Want::Names(_, all) => gather::<FileAddress>(
            all,
            rest.iter_mut().filter_map(|want| match want {
                Want::Names(_, more) => Some(std::mem::take(more)),
                _ => None,
            }),
        ),
        Want::KernelNames(all) => gather(
            all,
            rest.iter_mut().filter_map(|want| match want {
                Want::KernelNames(more) => Some(std::mem::take(more)),
                _ => None,
            }),
        ),
        _ => {}
    }
    wants.first()
}

/// A job that reads `file`, and finds nothing if the file has been written since it was opened.
fn reading(
    file: &Arc<MappedFile>,
    read: impl FnOnce(&MappedFile) -> Found + Send + 'static,
) -> Box<dyn FnOnce() -> Found + Send> {
    let file = file.clone();
    Box::new(move || Some(read(&file)).filter(|_| !file.is_rewritten()).unwrap_or(Found::Nothing))
}

fn logged<T>(file: &MappedFile, result: Result<T, Error>) -> Result<T, Reason> {
    result.map_err(|error| {
        tracing::warn!("stacks will end at {:?}: {error}", file.path);
        reason_for(&error)
    })
}

/// Where debug files are looked for, besides a process's own root.
pub(super) struct Library {
    pub roots: Roots,
    pub debuginfod: Option<Arc<Debuginfod>>,
}

impl Library {
    fn search<T>(
        &self,
        file: &MappedFile,
        root: Option<&Root>,
        run: impl FnOnce(&DebugSearch) -> T,
    ) -> T {
        let own = self.roots.own();
        let in_own = |path: &Path| own.open_file(path);
        let search = DebugSearch {
            path: &file.path,
            roots: &[&in_own],
            debuginfod: self.debuginfod.as_deref(),
        };
        match root.filter(|root| root.id() != own.id()) {
            Some(root) => {
                run(&DebugSearch { roots: &[&|path| root.open_file(path), &in_own], ..search })
            }
            None => run(&search),
        }
    }

    fn cfi(&self, file: &MappedFile, root: Option<&Root>) -> Result<Cfi, Error> {
        self.search(file, root, |search| read_cfi(&file.elf, search))
    }
}
