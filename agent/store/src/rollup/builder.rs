//! Makes the rollup of a segment, in one pass over its buckets.

use std::{mem::take, path::Path};

use cairn_profile::{ProfileType, Weight};
use foldhash::HashMap;

use super::{file::Draft, sums::Sums};
use crate::{
    QueryBudget,
    format::{
        Damage,
        blob::Unpacker,
        bucket::Steps,
        bytes::{ByteReader, put_bytes},
        code::StackDictionary,
        functions,
        rollup::{Level, Part},
        sets::{SetDictionary, SetEncoder},
        totals::{self, Totals},
    },
    query::AttemptError,
    segment::{Bucket, SegmentError, SegmentReader},
    time,
};

const HOUR_MS: i64 = 3_600_000;
/// What stands for the value of a label that a level does not keep.
const ANY_VALUE: &str = "*";
/// What an entry of the index takes, at most.
const PART_BYTES: usize = 48;
/// The levels with stacks. Totals have the sets of the second.
const SUMMED: [Level; 2] = [Level::ByName, Level::ByContainer];

/// Writes the rollup of the segment at `path`, in at most `limit` bytes.
pub(super) fn build(path: &Path, limit: u64, budget: &QueryBudget) -> Result<(), AttemptError> {
    let hold = |bytes| budget.hold(bytes).map_err(AttemptError::from);
    let reader = SegmentReader::open(path)?;
    let code = reader.code(hold)?;
    let has_room = code.memory_with_fingerprints() <= budget.limit();
    hold(if has_room { code.memory_with_fingerprints() } else { 0 })?;
    let (stacks, fingerprints) =
        (code.stacks(), if has_room { code.fingerprints() } else { Vec::new() });
    let for_functions = code.memory() + functions::memory_for(&code);
    drop(code);
    let fixed = 2 * size_of_val(&*fingerprints);
    let mut builder = Builder::new(&reader.sets(|bytes| hold(fixed + 3 * bytes))?, limit);
    (builder.stacks, builder.by_stack) = (stacks, vec![Weight::default(); stacks]);
    builder.given_up.extend((!has_room).then_some(Level::Fingerprints));

    let mut keys = reader.keys()?;
    // A bucket has the highest of its readings, so those do not add up.
    keys.retain(|[_, _, kind, _]| *kind != ProfileType::Resident.number().into());
    keys.sort_unstable_by_key(|&[_, time, kind, period]| (kind, period, time));
    let mut unpackers: (Unpacker, Unpacker) = Default::default();
    for alike in keys.chunk_by(|a, b| a[2..] == b[2..]) {
        let hours = alike.chunk_by(|a, b| a[1] / HOUR_MS == b[1] / HOUR_MS);
        for hour in hours.clone() {
            for key in hour {
                reader.bucket(*key, true, &mut unpackers, |bucket| {
                    builder.add(&bucket).map_err(SegmentError::from)?;
                    hold(fixed + builder.memory())
                })?;
            }
            builder.end_hour(hour)?;
        }
        builder.end_all(alike, hours.count() > 1)?;
        // The other types' tables need their stacks anyway.
        let bytes = fixed + builder.memory() + for_functions;
        let is_cpu = alike[0][2] == ProfileType::Cpu.number().into();
        let code = (is_cpu && has_room && bytes <= budget.limit())
            .then(|| reader.code(|read| hold(bytes.max(fixed + builder.memory() + read))));
        builder.end_functions(alike, code.transpose()?);
    }

    let Builder { sets, mut parts, .. } = builder;
    let bytes = fingerprints.into_iter().flat_map(u64::to_le_bytes).collect();
    parts.push((part(Level::Fingerprints, ProfileType::Cpu, &[[0; 4]]), bytes));
    let index = (sets.records.len() + PART_BYTES * (parts.len() + 1)) as u64;
    let mut draft = Draft::new(reader.identity()?);
    for level in Level::ALL.into_iter().filter(|level| !builder.given_up.contains(level)) {
        let of_level = parts.extract_if(.., |(part, _)| part.level == level).collect();
        draft.add(of_level, limit.saturating_sub(index));
        budget.check()?;
    }
    // One with no part still shows that there is nothing to gain.
    let records = if draft.bytes.is_empty() { &[][..] } else { &sets.records };
    Ok(draft.write(path, stacks, records).map_err(SegmentError::from)?)
}

/// `keys` are those of its buckets, in order.
fn part(level: Level, profile_type: ProfileType, keys: &[[i64; 4]]) -> Part {
    let ([_, first, _, period], [_, last, ..]) = (keys[0], keys[keys.len() - 1]);
    Part { level, profile_type, period: period as u64, times: [first, last], bytes: 0..0 }
}

#[derive(Default)]
struct Builder {
    sets: SetEncoder,
    /// For each of the segment's sets, those that it counts for in [`SUMMED`].
    classes: Vec<[u32; 2]>,
    stacks: usize,
    /// What the open parts have so far.
    totals: Vec<(i64, Totals)>,
    sums: [Sums; 2],
    /// The hours by name, added up.
    hours: Sums,
    /// The same without sets, and without stacks.
    by_stack: Vec<Weight>,
    by_set: HashMap<u32, u64>,
    parts: Vec<(Part, Vec<u8>)>,
    limit: u64,
    /// The levels that have outgrown that.
    given_up: Vec<Level>,
}

impl Builder {
    fn new(of_segment: &SetDictionary, limit: u64) -> Self {
        let (mut sets, mut known) = (SetEncoder::default(), HashMap::default());
        let classes = of_segment.all().iter().map(|set| {
            *known.entry((set.group, set.reason)).or_insert_with(|| {
                let labels = of_segment.labels(*set, |_| true);
                SUMMED.map(|level| {
                    let kept = labels.iter().filter(|(name, _)| level.keeps(name));
                    let names = labels.iter().filter(|_| level == Level::ByContainer);
                    let all = kept.chain(names.map(|(name, _)| (name, ANY_VALUE)));
                    sets.number(&all.collect(), of_segment.reason(*set))
                })
            })
        });
        Self { classes: classes.collect(), sets, limit, ..Self::default() }
    }

    fn add(&mut self, bucket: &Bucket<'_>) -> Result<(), Damage> {
        let mut sets = Steps::new(bucket.totals, self.classes.len());
        let (mut stacks, mut totals) = (Steps::new(bucket.stacks, self.stacks), Vec::new());
        let are_wanted = SUMMED.map(|level| !self.given_up.contains(&level));
        let mut counts = Vec::new();
        while let Some((set, total)) = sets.next_set()? {
            let classes = self.classes[set as usize];
            totals.push((classes[1], total));
            counts.clear();
            stacks.next_stacks(total, |stack, samples| counts.push((stack, samples)))?;
            *self.by_set.entry(classes[0]).or_default() += total;
            for &(stack, samples) in &counts {
                self.by_stack[stack as usize] += Weight::of(samples, 1);
            }
            for at in (0..SUMMED.len()).filter(|at| are_wanted[*at]) {
                counts.iter().try_for_each(|it| self.sums[at].add(classes[at], it.0, it.1))?;
            }
        }
        totals::merged(&mut totals);
        totals.shrink_to_fit();
        self.totals.push((time::milliseconds(bucket.start), totals));
        // Compression takes less than half off.
        for (level, sums) in SUMMED.into_iter().zip(&mut self.sums) {
            let done = self.parts.iter().filter(|it| it.0.level == level).map(|it| it.1.len());
            if (sums.bytes() + done.sum::<usize>()) as u64 > 2 * self.limit {
                self.parts.retain(|(part, _)| part.level != level);
                self.given_up.push(level);
                *sums = Sums::default();
            }
        }
        Ok(())
    }

    /// Here and below, `keys` are those of the buckets that it is about, in order.
    fn end_hour(&mut self, keys: &[[i64; 4]]) -> Result<(), SegmentError> {
        let mut block = Vec::new();
        if !self.totals.is_empty() {
            totals::encode(&mut block, &take(&mut self.totals));
        }
        self.push(Level::Totals, keys, block);
        let by_name = take(&mut self.sums[0]).finish()?;
        let mut cursor = ByteReader(&by_name);
        let mut sets = Steps::new(cursor.bytes()?, usize::MAX);
        let (mut stacks, mut counts) = (Steps::new(cursor.0, usize::MAX), Vec::new());
        while let Some((set, total)) = sets.next_set()? {
            stacks.next_stacks(total, |stack, samples| counts.push((stack, samples)))?;
            counts
                .drain(..)
                .try_for_each(|(stack, samples)| self.hours.add(set, stack, samples))?;
        }
        self.push(Level::ByName, keys, by_name);
        Ok(())
    }

    fn end_all(&mut self, keys: &[[i64; 4]], has_hours: bool) -> Result<(), SegmentError> {
        let [by_name, by_container] = [take(&mut self.hours), take(&mut self.sums[1])];
        if has_hours {
            self.push(Level::ByName, keys, by_name.finish()?);
        }
        self.push(Level::ByContainer, keys, by_container.finish()?);
        Ok(())
    }

    /// Without `code` it makes no part.
    fn end_functions(&mut self, keys: &[[i64; 4]], code: Option<StackDictionary>) {
        let (mut contents, mut totals) = (Vec::new(), Vec::from_iter(self.by_set.drain()));
        if let Some(code) = code {
            put_bytes(&mut contents, &totals::merged(&mut totals));
            functions::encode(&mut contents, &functions::sums(&code, &self.by_stack));
            self.push(Level::ByFunction, keys, contents);
        }
        self.by_stack.fill(Weight::default());
    }

    fn push(&mut self, level: Level, keys: &[[i64; 4]], contents: Vec<u8>) {
        let known = ProfileType::from_number(keys[0][2]);
        self.parts.extend(known.map(|profile_type| (part(level, profile_type, keys), contents)));
    }

    fn memory(&self) -> usize {
        // Each part is there once more when it is packed.
        let parts: usize = self.parts.iter().map(|(_, contents)| 2 * contents.len()).sum();
        let sums = self.sums.iter().chain([&self.hours]).map(|it| it.memory() + 2 * it.bytes());
        let totals = self.totals.iter().map(|(_, totals)| size_of_val(&**totals));
        let arrays = size_of_val(&*self.classes) + size_of_val(&*self.by_stack);
        self.sets.memory() + arrays + sums.chain(totals).sum::<usize>() + parts
    }
}
