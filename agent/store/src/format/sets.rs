//! The dictionary of sets: a set is a sample's labels and the reason why its stack is incomplete.
//!
//! Pids are countless and the other labels few, so a set is a *group* of all the rest, and a pid.
//!
//! | tag | record | fields |
//! |---|---|---|
//! | 1 | group | count, then a name and a value for each label; an empty value stands for the set's pid |
//! | 2 | set | group, pid, reason? |

use std::{collections::BTreeSet, hash::BuildHasher};

use cairn_profile::Labels;
use foldhash::quality::RandomState;

use super::{
    Damage, Numbering,
    bytes::{ByteReader, put, put_optional},
    texts::{TEXT, TextEncoder, Texts},
};

const GROUP: u64 = 1;
const SET: u64 = 2;

/// Numbers sets, and writes the records of those that are new.
#[derive(Default)]
pub struct SetEncoder {
    /// The records that have not been taken yet.
    pub records: Vec<u8>,
    /// The name of every label so far.
    pub names: BTreeSet<String>,
    texts: TextEncoder,
    groups: Numbering,
    sets: Numbering,
    hasher: RandomState,
}

impl SetEncoder {
    pub fn number(&mut self, labels: &Labels, incomplete: Option<&str>) -> u32 {
        let hash = self.hasher.hash_one((labels, incomplete));
        self.sets.get(hash).unwrap_or_else(|| {
            let text = labels.get(Labels::PID);
            let pid = text.parse::<u32>().ok().filter(|pid| pid.to_string() == text);
            let group = self.group(labels, pid.is_some());
            let reason = incomplete.map(|it| self.texts.number(it, &mut self.records));
            put(&mut self.records, SET);
            put(&mut self.records, group);
            put(&mut self.records, pid.unwrap_or(0));
            put_optional(&mut self.records, reason);
            self.sets.add(hash)
        })
    }

    /// Forgets enough to take at most `limit` bytes. Sets go first, being cheap to write again.
    pub fn trim(&mut self, limit: usize) {
        if self.memory() > limit {
            self.sets.forget();
        }
        if self.memory() > limit / 2 && self.sets.memory() == 0 {
            self.groups.forget();
            self.texts.known.forget();
        }
    }

    pub fn memory(&self) -> usize {
        self.sets.memory() + self.groups.memory() + self.texts.known.memory()
    }

    /// No label is empty, so an empty value can stand for the set's pid.
    fn group(&mut self, labels: &Labels, has_pid: bool) -> u32 {
        let pairs = labels
            .iter()
            .map(|(name, value)| (name, if has_pid && name == Labels::PID { "" } else { value }));
        let pairs: Vec<_> = pairs.collect();
        let hash = self.hasher.hash_one(&pairs);
        self.groups.get(hash).unwrap_or_else(|| {
            self.names.extend(pairs.iter().map(|(name, _)| name.to_string()));
            let texts = pairs.iter().flat_map(|&(name, value)| [name, value]);
            let numbers: Vec<_> =
                texts.map(|it| self.texts.number(it, &mut self.records)).collect();
            put(&mut self.records, GROUP);
            put(&mut self.records, pairs.len() as u64);
            numbers.into_iter().for_each(|number| put(&mut self.records, number));
            self.groups.add(hash)
        })
    }
}

/// One set.
#[derive(Clone, Copy)]
pub struct StoredSet {
    /// Sets of one group differ at most in pid and reason.
    pub group: u32,
    pid: u32,
    /// The number of a text.
    pub reason: Option<u32>,
}

/// The sets of a segment.
#[derive(Default)]
pub struct SetDictionary {
    texts: Texts,
    /// Where each group's pairs are.
    groups: Vec<(usize, usize)>,
    pairs: Vec<[u32; 2]>,
    sets: Vec<StoredSet>,
}

impl SetDictionary {
    /// Adds the next records.
    pub fn read(&mut self, records: &[u8]) -> Result<(), Damage> {
        let mut cursor = ByteReader(records);
        while !cursor.is_empty() {
            let texts = self.texts.count();
            match cursor.number()? {
                TEXT => self.texts.read(&mut cursor)?,
                GROUP => {
                    let start = self.pairs.len();
                    for _ in 0..cursor.number()? {
                        self.pairs.push([cursor.reference(texts)?, cursor.reference(texts)?]);
                    }
                    self.groups.push((start, self.pairs.len()));
                }
                SET => self.sets.push(StoredSet {
                    group: cursor.reference(self.groups.len())?,
                    pid: cursor.small()?,
                    reason: cursor.optional_reference(texts)?,
                }),
                _ => return Err(Damage("a record is of no known kind")),
            }
        }
        Ok(())
    }

    pub fn all(&self) -> &[StoredSet] {
        &self.sets
    }

    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    /// Those labels of `set` whose name is wanted.
    pub fn labels(&self, set: StoredSet, is_wanted: impl Fn(&str) -> bool) -> Labels {
        let (start, end) = self.groups[set.group as usize];
        let pid = set.pid.to_string();
        let pairs = self.pairs[start..end].iter().map(|pair| pair.map(|text| self.texts.get(text)));
        let pairs = pairs.filter(|[name, _]| is_wanted(name));
        pairs.map(|[name, value]| (name, if value.is_empty() { &pid } else { value })).collect()
    }

    pub fn reason(&self, set: StoredSet) -> Option<&str> {
        set.reason.map(|text| self.texts.get(text))
    }

    pub fn memory(&self) -> usize {
        let arrays = size_of_val(&self.groups[..]) + size_of_val(&self.pairs[..]);
        self.texts.memory() + arrays + size_of_val(&self.sets[..])
    }
}
