//! The totals of many buckets, in blocks within blocks, so that a long step needs only a few.
//!
//! A block has the time of its first bucket, the milliseconds from that to its last, the
//! [`totals`](super::bucket) of them all after their length, and the blocks that it consists of after their
//! length. A single bucket consists of none.

use std::{ops::Range, time::SystemTime};

use super::{
    Damage,
    bucket::put_step,
    bytes::{ByteReader, put, put_bytes},
};
use crate::{BUCKET, time};

/// The most blocks that one consists of.
const PARTS: usize = 8;

/// Sets and their samples.
pub type Totals = Vec<(u32, u64)>;

/// Writes the block of `buckets`, which are in the order of their times, and returns its totals.
pub fn encode(out: &mut Vec<u8>, buckets: &[(i64, Totals)]) -> Totals {
    let (mut inner, [(first, _), (last, _)]) =
        (Vec::new(), [&buckets[0], &buckets[buckets.len() - 1]]);
    let mut totals = match buckets {
        [(_, totals)] => totals.clone(),
        _ => {
            let parts = buckets.chunks(PARTS.pow((buckets.len() - 1).ilog(PARTS)));
            parts.flat_map(|part| encode(&mut inner, part)).collect()
        }
    };
    put(out, *first as u64);
    put(out, (last - first) as u64);
    put_bytes(out, &merged(&mut totals));
    put_bytes(out, &inner);
    totals
}

/// Leaves one entry for each set in `totals`, and encodes them as a bucket's.
pub fn merged(totals: &mut Totals) -> Vec<u8> {
    totals.sort_unstable();
    totals.dedup_by(|next, kept| {
        kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
        next.0 == kept.0
    });
    let (mut encoded, mut last) = (Vec::new(), 0);
    totals.iter().for_each(|&(set, samples)| put_step(&mut encoded, &mut last, set, samples));
    encoded
}

/// The start and the totals of the fewest blocks that have the buckets which start in `range`. One with several
/// buckets must lie in that, and be of a time that `is_one_step`.
pub fn blocks<'a>(
    bytes: &'a [u8],
    range: &Range<SystemTime>,
    is_one_step: impl Fn(&Range<SystemTime>) -> bool,
) -> Result<Vec<(SystemTime, &'a [u8])>, Damage> {
    let (mut cursor, mut found) = (ByteReader(bytes), Vec::new());
    while !cursor.is_empty() {
        let (first, length) = (cursor.number()?, cursor.small()?);
        let [start, last] =
            [0, length].map(|it| time::from_milliseconds(first.wrapping_add(it.into()) as i64));
        let (totals, inner) = (cursor.bytes()?, cursor.small()? as usize);
        let is_whole = range.contains(&start)
            && (inner == 0 || range.contains(&last) && is_one_step(&(start..last + BUCKET)));
        found.extend(is_whole.then_some((start, totals)));
        // Otherwise its parts come next.
        if is_whole || last < range.start || start >= range.end {
            cursor.0.split_off(..inner).ok_or(Damage("a block ends too soon"))?;
        }
    }
    Ok(found)
}
