//! The texts of a dictionary.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::{
    Damage, Numbering,
    bytes::{ByteReader, put, put_bytes},
};

/// The tag of a text's record, in either dictionary.
pub const TEXT: u64 = 0;

#[derive(Default)]
pub struct TextEncoder {
    pub(super) known: Numbering,
    hasher: RandomState,
}

impl TextEncoder {
    /// The number of `text`. If it is new, its record is added to `out`.
    pub fn number(&mut self, text: &str, out: &mut Vec<u8>) -> u32 {
        let hash = self.hasher.hash_one(text);
        self.known.get(hash).unwrap_or_else(|| {
            put(out, TEXT);
            put_bytes(out, text.as_bytes());
            self.known.add(hash)
        })
    }
}

#[derive(Default)]
pub struct Texts {
    all: String,
    ends: Vec<usize>,
}

impl Texts {
    /// Reads a record, after its tag.
    pub fn read(&mut self, cursor: &mut ByteReader<'_>) -> Result<(), Damage> {
        cursor.text().map(|text| self.push(text))
    }

    pub fn push(&mut self, text: &str) {
        self.all.push_str(text);
        self.ends.push(self.all.len());
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, number: u32) -> &str {
        let start = number.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.all[start..self.ends[number as usize]]
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        (0..self.count() as u32).map(|number| self.get(number))
    }

    pub fn memory(&self) -> usize {
        self.all.len() + size_of_val(&self.ends[..])
    }
}
