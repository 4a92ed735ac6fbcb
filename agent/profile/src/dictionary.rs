//! Numbers distinct values, so that each is kept once.

use std::{
    borrow::Borrow,
    hash::{BuildHasher, Hash},
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Distinct values, numbered from zero in the order first seen.
#[derive(Clone, Debug)]
pub struct Dictionary<T> {
    values: Vec<T>,
    /// Each with half of its value's hash, so that the table grows without a look at the values.
    indices: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl<T> Default for Dictionary<T> {
    fn default() -> Self {
        Self { values: Vec::new(), indices: HashTable::new(), hasher: RandomState::default() }
    }
}

impl<T: Eq + Hash> Dictionary<T> {
    /// The number of `value`, which is added if it is new.
    pub fn index(&mut self, value: T) -> u32 {
        let hash = self.hasher.hash_one(&value) as u32;
        self.find(hash, &value).unwrap_or_else(|| self.push(hash, value))
    }

    /// The number of `value`, of which `own` makes a copy if it is new.
    pub fn index_of<Q: Eq + Hash + ?Sized>(&mut self, value: &Q, own: impl FnOnce() -> T) -> u32
    where
        T: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(value) as u32;
        self.find(hash, value).unwrap_or_else(|| self.push(hash, own()))
    }

    /// The values, by number.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The same, for good.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// The bytes that it takes, without what the values point to.
    pub fn memory(&self) -> usize {
        self.values.capacity() * size_of::<T>() + self.indices.allocation_size()
    }

    fn find<Q: Eq + ?Sized>(&self, hash: u32, value: &Q) -> Option<u32>
    where
        T: Borrow<Q>,
    {
        let is_it = |&(index, its): &(u32, u32)| {
            its == hash && self.values[index as usize].borrow() == value
        };
        self.indices.find(widened(hash), is_it).map(|(index, _)| *index)
    }

    fn push(&mut self, hash: u32, value: T) -> u32 {
        let index = self.values.len() as u32;
        self.values.push(value);
        self.indices.insert_unique(widened(hash), (index, hash), |(_, hash)| widened(*hash));
        index
    }
}

/// The table looks at both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
