//! Puts the ring's records together into samples.

use std::sync::Arc;

use cairn_ebpf::record::{End, Header, SampleRecord, Source};
use cairn_unwind_tables::{Pc, engines::Note};
use foldhash::HashMap;

use cairn_resolve::{InterpretedStack, RawSample, SharedPages, StackCopy};

use super::{cgroup_paths::CgroupPaths, functions::SentFunctions, queue::Queue, side_band::split};

/// What a sample holds by the time that it is delivered, besides a copy of its stack.
const SAMPLE_BYTES: usize = 512;
const BYTES_PER_FRAME: usize = 40;
const BYTES_PER_LINK: usize = 112;

/// A source and a CPU. Its records come in order.
type Writer = (Source, u32);

/// Keeps each writer's copy, chain and notes until its sample comes.
pub(super) struct Assembler {
    copies: HashMap<Writer, Box<StackCopy>>,
    stack_pointers: HashMap<Writer, Vec<u32>>,
    /// Each with its sample's time.
    chains: HashMap<Writer, (u64, InterpretedStack)>,
    /// Likewise.
    notes: HashMap<Writer, (u64, Vec<Note>)>,
    pub functions: SentFunctions,
    pages: SharedPages,
    cgroups: CgroupPaths,
    queue: Arc<Queue>,
}

impl Assembler {
    pub fn new(functions: SentFunctions, queue: Arc<Queue>) -> Self {
        Self {
            copies: HashMap::default(),
            stack_pointers: HashMap::default(),
            chains: HashMap::default(),
            notes: HashMap::default(),
            functions,
            pages: SharedPages::default(),
            cgroups: CgroupPaths::default(),
            queue,
        }
    }

    /// Takes one record, and returns the sample that it completes.
    pub fn take(&mut self, record: &[u8]) -> Option<RawSample> {
        let (header, body) = split::<Header>(record)?;
        let writer = (header.source, header.cpu);
        match header.tag {
            // A copy for which there is no room is dropped whole.
            Header::DEFERRAL => {
                self.copies.remove(&writer);
                self.copies.insert(writer, StackCopy::new(split(record)?.0, &self.queue.bytes)?);
                None
            }
            Header::PAGE | Header::FAR_PAGE => {
                let ([address, length], bytes) = split::<[u64; 2]>(body)?;
                let mut copy = self.copies.remove(&writer)?;
                let is_far = header.tag == Header::FAR_PAGE;
                copy.add((address, bytes.get(..length as usize)?), is_far, &mut self.pages)?;
                self.copies.insert(writer, copy);
                None
            }
            Header::CGROUP_PATH => {
                let ([key, number], names) = split(body)?;
                self.cgroups.announce(key, number, names);
                None
            }
            Header::STACK_POINTERS => {
                let pointers = body.as_chunks().0.iter().map(|half| u32::from_ne_bytes(*half));
                self.stack_pointers.insert(writer, pointers.collect());
                None
            }
            Header::CHAIN => {
                self.chains.insert(writer, self.functions.chain(record)?);
                None
            }
            Header::NOTES => {
                let (time, bytes) = split::<u64>(body)?;
                let (of, notes) = self.notes.entry(writer).or_default();
                if std::mem::replace(of, time) != time {
                    notes.clear();
                }
                notes.extend(
                    bytes.chunks_exact(size_of::<Note>()).map(bytemuck::pod_read_unaligned::<Note>),
                );
                None
            }
            Header::CODE => {
                self.functions.add(record);
                None
            }
            _ => {
                let (record, frames) = split::<SampleRecord>(record)?;
                let sample = self.sample(writer, record, frames);
                if sample.is_none() {
                    self.queue.lose(RawSample::type_of(header.source), record.measure.count());
                }
                sample
            }
        }
    }

    fn sample(
        &mut self,
        writer: Writer,
        mut record: SampleRecord,
        frames: &[u8],
    ) -> Option<RawSample> {
        let copy = self.copies.remove(&writer);
        let stack_pointers = self.stack_pointers.remove(&writer).unwrap_or_default();
        let chain = self.chains.remove(&writer);
        let chain = chain.filter(|(time, _)| *time == record.time).map(|(_, chain)| chain);
        let notes = self.notes.remove(&writer).filter(|(time, _)| *time == record.time);
        let (_, notes) = notes.unwrap_or_default();
        let interpreted = BYTES_PER_LINK * chain.as_ref().map_or(0, |chain| chain.frames.len())
            + size_of_val(&*notes);
        let is_bare = RawSample::is_charged_by_pcs(&record, &notes);
        let bare = if is_bare { record.user_frames as usize } else { 0 };
        let placed = (frames.len() / 8).saturating_sub(bare);
        let bytes = SAMPLE_BYTES + size_of::<Pc>() * bare + BYTES_PER_FRAME * placed + interpreted;
        let charge = self.queue.bytes.charge(bytes)?;
        let copy = copy.filter(|_| record.end == End::DEFERRED);
        if record.end == End::DEFERRED && copy.is_none() {
            record.end = End::OVER_BUDGET;
        }
        let mut addresses = frames.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let user = addresses.by_ref().take(record.user_frames as usize);
        let user_frames = user.map(Pc::interrupted_at).collect();
        // The kernel's walker gives the address of a tick, and then return addresses.
        let is_tick = record.header.source == Source::TICK;
        let top = addresses.next().map(if is_tick { Pc::interrupted_at } else { Pc::returning_to });
        let kernel_frames = top.into_iter().chain(addresses.map(Pc::returning_to)).collect();
        let (cgroup, cgroup_number) = self.cgroups.of(&record).unzip();
        Some(RawSample {
            record,
            user_frames,
            kernel_frames,
            interpreted: chain,
            stack_pointers,
            notes,
            copy,
            cgroup,
            cgroup_number: cgroup_number.unwrap_or(0),
            charge: Some(charge),
        })
    }
}
