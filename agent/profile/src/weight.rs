//! How much there is of what a profile measures.

use std::ops::AddAssign;

/// A number of samples and what they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// How many samples.
    pub samples: u64,
    /// The sum of their values, in the unit of the profile's type.
    pub value: u64,
}

impl Weight {
    /// The weight of `samples` that each have the value `period`.
    pub fn of(samples: u64, period: u64) -> Self {
        Self { samples, value: samples.saturating_mul(period) }
    }

    /// This weight times `factor`, rounded.
    pub fn scaled(self, factor: f64) -> Self {
        let scale = |value: u64| (value as f64 * factor).round() as u64;
        Self { samples: scale(self.samples), value: scale(self.value) }
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.value = self.value.saturating_add(other.value);
    }
}

/// The weight of one thing in a selection, and in the base of a difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weights {
    /// In the selection.
    pub selected: Weight,
    /// In the base, not scaled. Zero unless the profile is a difference.
    pub base: Weight,
}

impl Weights {
    /// The value by which the selection exceeds the base, once that is scaled.
    pub fn change(&self, base_scale: f64) -> f64 {
        self.selected.value as f64 - self.base.value as f64 * base_scale
    }
}

impl From<Weight> for Weights {
    fn from(selected: Weight) -> Self {
        Self { selected, base: Weight::default() }
    }
}

impl AddAssign for Weights {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.selected += other.selected;
        self.base += other.base;
    }
}
