//! Puts the ring's records together into samples.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use cairn_ebpf::record::{Deferral, End, Header, Sample};
use cairn_unwind_tables::Pc;
use foldhash::HashMap;

use super::{
    cgroup_paths::CgroupPaths,
    queue::{Charge, Queue},
    side_band::split,
};

/// What a sample holds by the time that it is delivered, besides a copy of its stack.
const SAMPLE_BYTES: usize = 512;
const BYTES_PER_FRAME: usize = 40;

/// A sample as the kernel gave it.
pub struct RawSample {
    /// Who, when, and how the walk ended.
    pub record: Sample,
    /// Innermost first.
    pub user_frames: Vec<Pc>,
    /// Innermost first.
    pub kernel_frames: Vec<Pc>,
    /// There is one if and only if the end is [`End::DEFERRED`].
    pub copy: Option<Box<StackCopy>>,
    /// The path of its cgroup.
    pub cgroup: Option<Arc<str>>,
    _charge: Charge,
}

/// The registers and the stack of a sample whose walk is deferred.
///
/// Stack bytes hold secrets. This has no `Debug`, and gives out nothing but words to the walk.
pub struct StackCopy {
    /// Where the walk begins.
    pub deferral: Deferral,
    /// Runs of adjacent bytes, by address.
    runs: Vec<(u64, Vec<u8>)>,
    charge: Option<Charge>,
}

impl StackCopy {
    /// The word at `address`, if it was copied.
    pub fn word(&self, address: u64) -> Option<u64> {
        let (start, bytes) = self.runs.iter().rfind(|(start, _)| *start <= address)?;
        Some(u64::from_ne_bytes(*bytes.get((address - start) as usize..)?.first_chunk()?))
    }

    /// Whether `address` is between the first byte that was copied and the last.
    pub fn spans(&self, address: u64) -> bool {
        let end = self.runs.last().map_or(0, |(start, bytes)| start + bytes.len() as u64);
        self.runs.first().is_some_and(|(start, _)| (*start..end).contains(&address))
    }

    fn add(&mut self, address: u64, page: &[u8]) {
        match self.runs.last_mut() {
            Some((start, bytes)) if *start + bytes.len() as u64 == address => bytes.extend(page),
            _ => self.runs.push((address, page.to_vec())),
        }
    }
}

/// Keeps each CPU's copy until its sample comes.
pub(super) struct Assembler {
    copies: HashMap<u32, Box<StackCopy>>,
    cgroups: CgroupPaths,
    queue: Arc<Queue>,
}

impl Assembler {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { copies: HashMap::default(), cgroups: CgroupPaths::default(), queue }
    }

    /// Takes one record, and returns the sample that it completes.
    pub fn take(&mut self, record: &[u8]) -> Option<RawSample> {
        let (header, body) = split::<Header>(record)?;
        match header.tag {
            Header::DEFERRAL => {
                let copy = StackCopy { deferral: split(record)?.0, runs: Vec::new(), charge: None };
                self.copies.insert(header.cpu, Box::new(copy));
                None
            }
            Header::PAGE => {
                let ([address, length], bytes) = split::<[u64; 2]>(body)?;
                self.copies.get_mut(&header.cpu)?.add(address, bytes.get(..length as usize)?);
                None
            }
            Header::CGROUP_PATH => {
                let (key, names) = split(body)?;
                self.cgroups.announce(key, names);
                None
            }
            _ => {
                let sample = self.sample(record);
                self.queue.lost_samples.fetch_add(sample.is_none().into(), Relaxed);
                sample
            }
        }
    }

    fn sample(&mut self, bytes: &[u8]) -> Option<RawSample> {
        let (mut record, frames) = split::<Sample>(bytes)?;
        let copy = self.copies.remove(&record.header.cpu);
        let charge = self.queue.charge(SAMPLE_BYTES + BYTES_PER_FRAME * frames.len() / 8)?;
        let copy = copy.filter(|_| record.end == End::DEFERRED).and_then(|mut copy| {
            copy.runs.iter_mut().for_each(|(_, bytes)| bytes.shrink_to_fit());
            let size: usize = copy.runs.iter().map(|(_, bytes)| bytes.len()).sum();
            copy.charge = Some(self.queue.charge_copy(size_of::<StackCopy>() + size)?);
            Some(copy)
        });
        if record.end == End::DEFERRED && copy.is_none() {
            record.end = End::OVER_BUDGET;
        }
        let mut addresses = frames.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let user = addresses.by_ref().take(record.user_frames as usize);
        let user_frames = user.map(Pc::interrupted_at).collect();
        // The kernel's walker gives the sampled address, and then return addresses.
        let top = addresses.next().map(Pc::interrupted_at);
        let kernel_frames = top.into_iter().chain(addresses.map(Pc::returning_to)).collect();
        Some(RawSample {
            record,
            user_frames,
            kernel_frames,
            copy,
            cgroup: self.cgroups.of(&record),
            _charge: charge,
        })
    }
}
