//! Numbers distinct values, for the formats that write each one once.

use std::hash::Hash;

use foldhash::HashMap;

/// Distinct values, numbered from zero in the order first seen.
pub struct Dictionary<T> {
    values: Vec<T>,
    indices: HashMap<T, usize>,
}

impl<T> Default for Dictionary<T> {
    fn default() -> Self {
        Self { values: Vec::new(), indices: HashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Dictionary<T> {
    /// The number of `value`, which is added if it is new.
    pub fn index(&mut self, value: T) -> usize {
        *self.indices.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }

    /// The values, by number.
    pub fn values(&self) -> &[T] {
        &self.values
    }
}
