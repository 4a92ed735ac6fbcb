//! The index of a rollup.
//!
//! A rollup is a row of [blobs](super::blob), then its index as one more, and then the offset of that in
//! 8 bytes. The keys of each blob are [`VERSION`], the segment's ID, its number of buckets, and the blob's offset.
//!
//! The index has the number of the segment's stacks, the records of a dictionary of [sets](super::sets)
//! after their length, and then each part: its level, type, period, first and last bucket, offset and length.
//!
//! | level | a part has |
//! |---|---|
//! | 0, totals | the [block](super::totals) of an hour |
//! | 1, by function | the [`totals`](super::bucket) of the whole segment after their length, and its [functions](super::functions) |
//! | 2, by name | one bucket for an hour or for the whole segment: its `totals` after their length, and its `stacks` |
//! | 3, fingerprints | 8 bytes for each stack |
//! | 4, by container | one bucket for the whole segment |

use std::{ops::Range, time::SystemTime};

use cairn_profile::{Labels, ProfileType, spans};

use super::{
    Damage,
    bytes::{ByteReader, put, put_bytes},
    sets::SetDictionary,
};
use crate::{BUCKET, time};

/// It rises with any change to the bytes, to a fingerprint, or to the types. Other rollups are made anew.
pub const VERSION: i64 = 2;

/// What a part holds. Where there is no room for all, the first are worth most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Totals,
    ByFunction,
    ByName,
    Fingerprints,
    ByContainer,
}

impl Level {
    pub const ALL: [Self; 5] =
        [Self::Totals, Self::ByFunction, Self::ByName, Self::Fingerprints, Self::ByContainer];

    /// Whether its sets keep the values of `label`. Of the others they keep the names.
    pub fn keeps(self, label: &str) -> bool {
        const NAMING: [&str; 4] =
            [Labels::COMM, Labels::THREAD_STATE, Labels::WAITING_FOR, Labels::PAGE_KIND];
        match self {
            Self::ByFunction => false,
            Self::ByName => NAMING.contains(&label),
            _ => ![Labels::PID, Labels::THREAD].contains(&label),
        }
    }
}

/// The buckets of one type and period.
#[derive(Clone, Debug)]
pub struct Part {
    pub level: Level,
    pub profile_type: ProfileType,
    pub period: u64,
    /// The times of the first and of the last.
    pub times: [i64; 2],
    /// Where its blob is.
    pub bytes: Range<u64>,
}

impl Part {
    pub fn span(&self) -> Range<SystemTime> {
        time::from_milliseconds(self.times[0])..time::from_milliseconds(self.times[1]) + BUCKET
    }

    pub fn meets(&self, range: &Range<SystemTime>) -> bool {
        !spans::overlap(&self.span(), range).is_empty()
    }

    pub fn shares_buckets_with(&self, other: &Self) -> bool {
        (self.profile_type, self.period) == (other.profile_type, other.period)
            && self.meets(&other.span())
    }
}

#[derive(Default)]
pub struct Index {
    pub stacks: usize,
    pub sets: SetDictionary,
    pub parts: Vec<Part>,
}

pub fn encode(stacks: usize, set_records: &[u8], parts: &[Part]) -> Vec<u8> {
    let mut out = Vec::new();
    put(&mut out, stacks as u64);
    put_bytes(&mut out, set_records);
    for Part { level, profile_type, period, times: [first, last], bytes } in parts {
        let (kind, length) = (profile_type.number() as u64, bytes.end - bytes.start);
        let numbers =
            [*level as u64, kind, *period, *first as u64, *last as u64, bytes.start, length];
        numbers.into_iter().for_each(|number| put(&mut out, number));
    }
    out
}

pub fn decode(bytes: &[u8]) -> Result<Index, Damage> {
    const UNKNOWN: Damage = Damage("a part is of no known kind");
    let mut cursor = ByteReader(bytes);
    let mut index = Index { stacks: cursor.small()? as usize, ..Index::default() };
    index.sets.read(cursor.bytes()?)?;
    while !cursor.is_empty() {
        let mut numbers = [0; 7];
        numbers.iter_mut().try_for_each(|it| cursor.number().map(|number| *it = number))?;
        let [level, kind, period, first, last, start, length] = numbers;
        index.parts.push(Part {
            level: *Level::ALL.get(level as usize).ok_or(UNKNOWN)?,
            profile_type: ProfileType::from_number(kind as i64).ok_or(UNKNOWN)?,
            period,
            times: [first as i64, last as i64],
            bytes: start..start.saturating_add(length),
        });
    }
    Ok(index)
}
