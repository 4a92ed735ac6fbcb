//! Finds what processes have mapped. Each file is held once, however many processes map it.

use std::{
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::Path,
    sync::{Arc, LazyLock, Mutex, Weak},
    time::Duration,
};

use cairn_ebpf::record::RootId;
use cairn_profile::Reason;
use cairn_reader::{Input, ReadError, Readers};
use cairn_resolve::{Backing, Contents, FileId, FileLocation, ObjectFile, RegionReport, Time};
use foldhash::HashMap;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{
    descriptors::Descriptors, fuse::is_fuse, maps::read_snapshot, open, search::FileSearch,
    status::FileStamp,
};
use crate::{clock, lock};

/// The headers of a usual file take no more than this.
const USUAL_BYTES: u64 = 8 << 10;
/// How many places of moved text are compared with its file, and how many bytes at each.
const PROBES: (u64, u64) = (4, 256);
/// A file that has not changed for so long before it was mapped is the one that was mapped.
const SETTLED: Duration = Duration::from_secs(2);

/// Every 64-bit process has the same vDSO as the daemon. A reader gets it as a file.
static VDSO: LazyLock<Option<Arc<OwnedFd>>> = LazyLock::new(|| {
    let regions = read_snapshot(std::process::id()).ok()?.regions;
    let addresses = &regions.iter().find(|region| region.backing == Backing::Vdso)?.addresses;
    let mut image = vec![0; (addresses.end - addresses.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, addresses.start).ok()?;
    let mut file = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&image).ok()?;
    Some(Arc::new(file.into()))
});

/// Reads the vDSO now. A process that may dump no core has to be root to open its own memory.
pub(crate) fn read_vdso() {
    LazyLock::force(&VDSO);
}

/// A file that a remembered mapping has.
struct KnownFile {
    file: Weak<ObjectFile>,
    stamp: FileStamp,
    /// A time after which it has been seen to have that.
    checked: Time,
    is_on_fuse: bool,
    bytes: u64,
}

/// A [`KnownFile`], with a hold on it.
struct FoundBefore {
    file: Arc<ObjectFile>,
    place: Arc<OwnedFd>,
    stamp: FileStamp,
    checked: Time,
}

#[derive(Default)]
struct FileTable {
    known: HashMap<FileId, KnownFile>,
    /// The last that was found in each root with each device and inode number.
    found: HashMap<(RootId, u64, u64), FileId>,
    descriptors: Descriptors,
    bytes: u64,
    unreadable: u64,
}

/// The methods that take a [`FileSearch`] can wait on a file system, all but [`Self::open_at_once`].
pub(crate) struct Files {
    table: Mutex<FileTable>,
    /// Its key is secret, so no process can give two files one ID.
    ids: RandomState,
    limit: u64,
    readers: Arc<Readers>,
}

impl Files {
    /// Files whose headers take at most `limit` bytes.
    pub fn new(limit: u64, readers: Arc<Readers>) -> Self {
        Self { table: Mutex::default(), ids: RandomState::new(), limit, readers }
    }

    /// Finds out what is in a region.
    pub fn open(&self, search: &FileSearch, report: &RegionReport) -> Contents {
        if let Some(pause) = search.too_early_by(report) {
            std::thread::sleep(pause);
            return Contents::Unopened;
        }
        match self.open_file(search, report) {
            Ok(file) => contents(file, report),
            Err(ReadError::NotElf) => self.moved_text(search, report).unwrap_or(Contents::Raw),
            Err(error) => {
                lock(&self.table).unreadable += 1;
                let (pid, path) = (search.process.lineage[0], report.region.backing.path());
                tracing::debug!(pid, "cannot use {path:?}: {error}");
                let reason = if let ReadError::Refused(reason, _) = error {
                    reason
                } else {
                    Reason::UnreadableFile
                };
                Contents::Failed { reason, at: clock::now(), space: *search.process.space }
            }
        }
    }

    /// The same without a look at the file, if it has had one for another process since `asked`. It never waits.
    pub fn open_at_once(
        &self,
        search: &FileSearch,
        report: &RegionReport,
        asked: Time,
    ) -> Option<Contents> {
        let found = self.found_before(search, report).filter(|it| it.checked >= asked)?;
        search.too_early_by(report).is_none().then(|| contents(found.file, report))
    }

    /// Runs `read` on a file. Gives nothing if that cannot be had again, or has been written, so
    /// that what was read may be another's.
    pub fn read<T>(
        &self,
        search: &FileSearch,
        FileLocation { file, region }: &FileLocation,
        read: impl FnOnce(Input) -> T,
    ) -> Option<T> {
        let (stamp, held) = {
            let mut table = lock(&self.table);
            (table.known.get(&file.id)?.stamp, table.descriptors.get(file.id))
        };
        let place = held.or_else(|| {
            let mut places = [Some(region.clone()), region.former()]
                .into_iter()
                .flatten()
                .flat_map(|it| self.find(search, &it));
            let (_, place) = places.find(|(now, _)| now.has_contents_of(stamp))?;
            lock(&self.table).descriptors.insert(file.id, place.clone());
            Some(place)
        })?;
        let is_unchanged = || FileStamp::of(&place).is_some_and(|now| now.has_contents_of(stamp));
        let input = Input { id: file.id.0, place: place.as_fd(), path: &file.path, roots: &[] };
        let result = is_unchanged().then(|| read(input)).filter(|_| is_unchanged());
        if result.is_none() {
            lock(&self.table).descriptors.remove(file.id);
        }
        result
    }

    /// Lets go of the files that are not being `sampled`, and forgets those that nothing maps.
    pub fn expire(&self, sampled: &[FileId], now: Time) {
        let FileTable { known, found, descriptors, bytes, .. } = &mut *lock(&self.table);
        for (id, gone) in known.extract_if(|_, known| known.file.strong_count() == 0) {
            *bytes -= gone.bytes;
            descriptors.remove(id);
        }
        found.retain(|_, id| known.contains_key(id));
        descriptors.keep(sampled, now);
    }

    /// The bytes that the files' headers take.
    pub fn memory(&self) -> u64 {
        lock(&self.table).bytes
    }

    /// What has gone wrong, by the names of the counters.
    pub fn faults(&self) -> [(&'static str, u64); 2] {
        let table = lock(&self.table);
        [
            ("files_unreadable", table.unreadable),
            ("descriptors_recycled", table.descriptors.recycled),
        ]
    }

    /// Short processes map the same few files, and to find one costs more than all else about them.
    fn open_file(
        &self,
        search: &FileSearch,
        report: &RegionReport,
    ) -> Result<Arc<ObjectFile>, ReadError> {
        if report.region.backing == Backing::Anonymous {
            return Err(ReadError::NotElf);
        }
        let now = clock::now();
        if let Some(FoundBefore { file, place, stamp, .. }) = self.found_before(search, report)
            && FileStamp::of(place) == Some(stamp)
        {
            lock(&self.table).known.entry(file.id).and_modify(|known| known.checked = now);
            return Ok(file);
        }
        let unreadable =
            |error: io::Error| ReadError::Refused(Reason::UnreadableFile, error.to_string());
        let (stamp, place) = self.find(search, report).map_err(unreadable)?;
        let id = FileId(self.ids.hash_one(stamp));
        let known = lock(&self.table).known.get(&id).and_then(|known| known.file.upgrade());
        let file = match known {
            Some(file) => file,
            None => self.add(id, stamp, &place, report.region.backing.path())?,
        };
        let mut table = lock(&self.table);
        table.descriptors.insert(id, place);
        table.found.extend(key(search, report).map(|key| (key, id)));
        Ok(file)
    }

    /// The file that was last found with the region's numbers. It must be the region's if it still has
    /// its stamp: it is held, so no other can have its inode number, and that stamp is from well before
    /// the region came.
    fn found_before(&self, search: &FileSearch, report: &RegionReport) -> Option<FoundBefore> {
        let (key, mut table) = (key(search, report)?, lock(&self.table));
        let id = *table.found.get(&key)?;
        let known = table.known.get(&id).filter(|known| !known.is_on_fuse)?;
        let (file, stamp, checked) = (known.file.upgrade()?, known.stamp, known.checked);
        let place = table.descriptors.get(id)?;
        let is_it = (stamp.device, stamp.inode, &*file.path)
            == (key.1, key.2, report.region.backing.path())
            && stamp.changed + SETTLED < clock::on_wall_clock(report.seen);
        is_it.then_some(FoundBefore { file, place, stamp, checked })
    }

    fn find(
        &self,
        search: &FileSearch,
        report: &RegionReport,
    ) -> io::Result<(FileStamp, Arc<OwnedFd>)> {
        if report.region.backing == Backing::Vdso {
            let found = VDSO.as_ref().and_then(|it| Some((FileStamp::of(it)?, it.clone())));
            return found.ok_or(io::ErrorKind::NotFound.into());
        }
        lock(&self.table).descriptors.make_room();
        let found = search.find(report)?;
        Ok((FileStamp::new(&found.status), Arc::new(found.place)))
    }

    fn add(
        &self,
        id: FileId,
        stamp: FileStamp,
        place: &OwnedFd,
        path: &Path,
    ) -> Result<Arc<ObjectFile>, ReadError> {
        let (headers, interpreter) =
            self.readers.headers(&Input { id: id.0, place: place.as_fd(), path, roots: &[] })?;
        let bytes = (640
            + size_of_val(&*headers.segments)
            + 2 * headers.build_id.len()
            + 2 * path.as_os_str().len()) as u64;
        let (file, is_on_fuse) = (
            Arc::new(ObjectFile::new(id, path.into(), headers, interpreter)),
            is_fuse(stamp.device),
        );
        let mut table = lock(&self.table);
        if let Some(first) = table.known.get(&id).and_then(|known| known.file.upgrade()) {
            return Ok(first);
        }
        // Files with unusually many headers leave half of the room to the others.
        if table.bytes + bytes > if bytes > USUAL_BYTES { self.limit / 2 } else { self.limit } {
            return Err(ReadError::Refused(
                Reason::MemoryLimit,
                "it needs a higher --memory-limit".into(),
            ));
        }
        let old = table.known.insert(
            id,
            KnownFile { file: Arc::downgrade(&file), stamp, checked: Time(0), is_on_fuse, bytes },
        );
        table.bytes = table.bytes + bytes - old.map_or(0, |old| old.bytes);
        Ok(file)
    }

    /// Programs copy their text to huge pages, at the same addresses. That is believed if the
    /// process's memory equals the file that was there.
    fn moved_text(&self, search: &FileSearch, report: &RegionReport) -> Option<Contents> {
        let (addresses, region) = (&report.region.addresses, report.former()?);
        let file = self.open_file(search, &region).ok()?;
        let bias = file.bias(&region.region)?;
        let (start, end) = (addresses.start.wrapping_sub(bias), addresses.end.wrapping_sub(bias));
        let (first, offset, length) =
            file.headers.segments.iter().filter(|it| it.executable).find_map(|segment| {
                let (first, last) =
                    (start.max(segment.address.0), end.min(segment.addresses().end.0));
                (first < last)
                    .then(|| (first, segment.offset + first - segment.address.0, last - first))
            })?;
        let probes =
            Vec::from_iter((0..PROBES.0).map(|probe| probe * length / PROBES.0).map(|skipped| {
                (
                    offset + skipped,
                    (first + skipped).wrapping_add(bias),
                    PROBES.1.min(length - skipped),
                )
            }));
        let (memory, location) =
            (search.pids().find_map(open::memory)?, FileLocation { file, region });
        let is_copy = self
            .read(search, &location, |input| self.readers.is_copy(&input, memory.as_fd(), &probes));
        is_copy?.ok()?.then_some(Contents::Elf { file: location.file, bias })
    }
}

/// The root, the device and the inode number of a region's file.
fn key(search: &FileSearch, report: &RegionReport) -> Option<(RootId, u64, u64)> {
    let Backing::File { device, inode, .. } = report.region.backing else { return None };
    Some((search.root?.id(), device, inode))
}

fn contents(file: Arc<ObjectFile>, report: &RegionReport) -> Contents {
    file.bias(&report.region).map_or(Contents::Raw, |bias| Contents::Elf { file, bias })
}
