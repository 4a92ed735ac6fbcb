//! The bytes inside a segment's rows. `docs/internals/store.md` has the tables. Nothing here does I/O.
//!
//! Inside a [`blob`], numbers are unsigned LEB128, and `x?` is 0 for none, or else x + 1. A dictionary
//! is a row of records, each of which begins with its tag. Records of each tag are numbered from 0
//! within their dictionary, and a value may be recorded twice. Tag 0 is a text, in both [`sets`] and
//! [`code`]: its length, and then UTF-8. Other records give a text by its number.
//!
//! Outside the blobs, the column `checksum` is [`blob::checksum`] of the numbers before it, which
//! include the ID only in `buckets`. Those IDs run from 1 without a hole. The fact `checksum` is the
//! CRC of these texts, with a newline between them: `NAME=VALUE` for each other fact but `buckets`,
//! the label names, and the numbers of spans and of losses.

pub mod blob;
pub mod bucket;
pub mod bytes;
pub mod code;
pub mod functions;
pub mod rollup;
pub mod sets;
pub mod singles;
pub mod texts;
pub mod totals;

/// Bytes that this program would not have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Damage(pub &'static str);

/// Numbers that stand for values, by the value's hash. It may forget: a value that is written to a
/// dictionary twice costs room, and reads the same.
#[derive(Default)]
struct Numbering {
    numbers: foldhash::HashMap<u64, u32>,
    next: u32,
}

impl Numbering {
    fn get(&self, hash: u64) -> Option<u32> {
        self.numbers.get(&hash).copied()
    }

    /// Gives the next number to the value with `hash`.
    fn add(&mut self, hash: u64) -> u32 {
        self.numbers.insert(hash, self.next);
        self.next += 1;
        self.next - 1
    }

    fn forget(&mut self) {
        self.numbers = Default::default();
    }

    /// A slot takes 17 bytes, and an eighth of them stay empty.
    fn memory(&self) -> usize {
        self.numbers.capacity() * 20
    }
}
