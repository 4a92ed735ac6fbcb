//! Makes the rollup of a segment, in one pass over its buckets.

use std::path::Path;

use cairn_profile::ProfileType;
use foldhash::HashMap;

use super::{file::Draft, sums::Sums};
use crate::{
    QueryBudget,
    format::{
        Damage,
        blob::Unpacker,
        bucket::{Steps, put_step},
        bytes::{put, put_bytes},
        rollup::{Level, Part},
        sets::{SetDictionary, SetEncoder},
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
    drop(code);
    let fixed = 2 * size_of_val(&*fingerprints);
    let mut builder = Builder::new(&reader.sets(|bytes| hold(fixed + 3 * bytes))?, limit);
    builder.stacks = stacks;
    builder.given_up.extend((!has_room).then_some(Level::Fingerprints));

    let mut keys = reader.keys()?;
    // A bucket has the highest of its readings, so those do not add up.
    keys.retain(|[_, _, kind, _]| *kind != ProfileType::Resident.number().into());
    keys.sort_unstable_by_key(|&[_, time, kind, period]| (kind, period, time));
    let mut unpackers: (Unpacker, Unpacker) = Default::default();
    for alike in keys.chunk_by(|a, b| a[2..] == b[2..]) {
        for hour in alike.chunk_by(|a, b| a[1] / HOUR_MS == b[1] / HOUR_MS) {
            for key in hour {
                reader.bucket(*key, true, &mut unpackers, |bucket| {
                    builder.add(&bucket).map_err(SegmentError::from)?;
                    hold(fixed + builder.memory())
                })?;
            }
            builder.end_part(Level::Totals, hour)?;
            builder.end_part(Level::ByName, hour)?;
        }
        builder.end_part(Level::ByContainer, alike)?;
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
    totals: Vec<u8>,
    sums: [Sums; 2],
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
            for at in (0..SUMMED.len()).filter(|at| are_wanted[*at]) {
                counts.iter().try_for_each(|it| self.sums[at].add(classes[at], it.0, it.1))?;
            }
        }
        totals.sort_unstable();
        let (mut encoded, mut last) = (Vec::new(), 0);
        for same in totals.chunk_by(|a, b| a.0 == b.0) {
            put_step(&mut encoded, &mut last, same[0].0, same.iter().map(|it| it.1).sum());
        }
        put(&mut self.totals, time::milliseconds(bucket.start) as u64);
        put_bytes(&mut self.totals, &encoded);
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

    /// `keys` are those of the buckets since its last part, in order.
    fn end_part(&mut self, level: Level, keys: &[[i64; 4]]) -> Result<(), SegmentError> {
        let contents = match SUMMED.iter().position(|it| *it == level) {
            Some(at) => std::mem::take(&mut self.sums[at]).finish()?,
            None => std::mem::take(&mut self.totals),
        };
        let known = ProfileType::from_number(keys[0][2]);
        self.parts.extend(known.map(|profile_type| (part(level, profile_type, keys), contents)));
        Ok(())
    }

    fn memory(&self) -> usize {
        // Each part is there once more when it is packed.
        let parts: usize = self.parts.iter().map(|(_, contents)| 2 * contents.len()).sum();
        let sums: usize = self.sums.iter().map(|it| it.memory() + 2 * it.bytes()).sum();
        self.sets.memory() + size_of_val(&*self.classes) + self.totals.capacity() + sums + parts
    }
}
