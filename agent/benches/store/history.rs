//! The busy host's history on disk.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, anyhow, ensure};
use cairn_store::{FreeSpace, MemoryPool, QueryBudget, Store, StoreSettings, StoreWriter};

use crate::{HOUR, host::Host};

const FLUSH: Duration = Duration::from_secs(4);
/// It reaches back further than any question, so that none begins with a segment.
const MARGIN: Duration = Duration::from_secs(6000);

/// When it ends: at no round time, on 8 January 2026.
pub fn end() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_767_831_640)
}

fn open(data: &Path) -> Result<(Store, StoreWriter)> {
    let (retention, max_size, min_free) = (Duration::MAX, 64 << 30, FreeSpace::Bytes(0));
    Store::open(StoreSettings { retention, max_size, min_free, ..StoreSettings::new(data) })
}

/// Writes a little more than `length` of it into `data`, both halves at once.
pub fn generate(data: &Path, length: Duration) -> Result<()> {
    // A restart in the middle of the last hour has a query read the dictionaries of two segments.
    let times = [length + MARGIN, length / 2 + HOUR / 2, HOUR / 2].map(|before| end() - before);
    let [start, middle, restart] = times;
    let early = data.with_extension("early");
    let written = thread::scope(|scope| {
        let other =
            scope.spawn(|| Written::default().fill(&early, &mut Host::new(1), start..middle));
        let mut host = Host::new(2);
        let written = Written::default().fill(data, &mut host, middle..restart)?;
        other.join().map_err(|_| anyhow!("a thread panicked"))??;
        written.fill(data, &mut host, restart..end())
    })?;
    for path in segments(&early)? {
        fs::rename(&path, data.join(path.strip_prefix(&early)?))?;
    }
    let Written { samples, busy, memory } = written;
    println!("nanoseconds to store a sample: {}", busy.as_nanos() / u128::from(samples));
    println!("MiB for writing: at most {:.1}", memory as f64 / f64::from(1 << 20));
    Ok(fs::remove_dir_all(early)?)
}

/// Makes the rollups that `data` lacks, as an agent would have by now, and prints what it all takes.
pub fn roll_up(data: &Path) -> Result<()> {
    let (store, began) = (open(data)?.0, Instant::now());
    let budget = || QueryBudget::new(MemoryPool::new(256 << 20), Instant::now() + HOUR);
    let (before, mut count) = (store.status().bytes, 0);
    while store.roll_up(&budget()) {
        count += 1;
    }
    let bytes = store.status().bytes;
    if count > 0 {
        let (time, share) = (began.elapsed() / count, 100 * (bytes - before) / before);
        println!("a rollup takes {time:.1?} to make, and adds {share}% to its segment");
    }
    let all = store.labels(&(UNIX_EPOCH..end()).into(), Some("host"), 1, &budget())?.summary.total;
    println!("{} samples take {} MB", all.samples, bytes / 1_000_000);
    println!("bytes for each: {:.2}", bytes as f64 / all.samples as f64);
    Ok(())
}

/// Gives `older` the segments of the last hour, in format 1. The host has nothing that this lacks.
pub fn copy_last_hour(data: &Path, older: &Path) -> Result<()> {
    const AS_FORMAT_1: &str = "ALTER TABLE losses DROP profile_type; PRAGMA user_version = 1";
    fs::create_dir_all(older.join("segments"))?;
    for path in segments(data)? {
        let sql = "SELECT count(*) FROM spans WHERE end > ?1 - 3600000 AND start < ?1";
        let end = end().duration_since(UNIX_EPOCH)?.as_millis() as i64;
        if rusqlite::Connection::open(&path)?.query_row(sql, [end], |row| row.get(0))? {
            let copy = older.join(path.strip_prefix(data)?);
            fs::copy(&path, &copy)?;
            rusqlite::Connection::open(copy)?.execute_batch(AS_FORMAT_1)?;
        }
    }
    Ok(())
}

fn segments(data: &Path) -> Result<Vec<PathBuf>> {
    let paths = data.join("segments").read_dir()?.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|it| it == "sqlite")).collect())
}

#[derive(Default)]
struct Written {
    samples: u64,
    busy: Duration,
    /// The most that the store has held.
    memory: usize,
}

impl Written {
    /// Writes `range` as one run of an agent would.
    fn fill(mut self, data: &Path, host: &mut Host, range: Range<SystemTime>) -> Result<Self> {
        let (store, mut writer) = open(data)?;
        let mut now = range.start;
        while now < range.end {
            let seconds = (0..FLUSH.as_secs()).map(|it| host.second(now + Duration::from_secs(it)));
            let samples: Vec<_> = seconds.flatten().collect();
            let began = Instant::now();
            store.add(&samples);
            writer.flush(now..now + FLUSH, 0);
            self.busy += began.elapsed();
            self.memory = self.memory.max(store.status().memory);
            now += FLUSH;
        }
        drop(writer);
        let status = store.status();
        ensure!(status.samples_unstored == 0, "{status:?}");
        Ok(Self { samples: self.samples + status.samples_stored, ..self })
    }
}
