//! Bounds the bytes that are between the rings and delivery.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// The account of what has been read from the rings, and is still held.
#[derive(Debug)]
pub struct ByteAccount {
    limit: u64,
    used: AtomicU64,
}

/// Bytes that count against an account until this is dropped.
#[derive(Debug)]
pub struct Charge {
    account: Arc<ByteAccount>,
    bytes: u64,
}

impl ByteAccount {
    /// An account of at most `limit` bytes.
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into() })
    }

    /// The bytes in use.
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The most bytes.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Whether so much is held that nothing should wait longer than it must.
    pub fn is_filling(&self) -> bool {
        self.used() > self.limit / 8
    }

    /// Takes room for `bytes`, if there is some.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        self.charge_up_to(self.limit, bytes as u64)
    }

    /// Room for a copy of a stack. Copies leave a quarter to samples.
    pub(super) fn charge_copy(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        self.charge_up_to(self.limit / 4 * 3, bytes as u64)
    }

    /// Room for what can be worked out again. That leaves half to the rest.
    pub(crate) fn charge_spare(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        self.charge_up_to(self.limit / 2, bytes as u64)
    }

    fn charge_up_to(self: &Arc<Self>, limit: u64, bytes: u64) -> Option<Charge> {
        let more = |used| Some(used + bytes).filter(|used| *used <= limit);
        self.used.try_update(Relaxed, Relaxed, more).ok()?;
        Some(Charge { account: self.clone(), bytes })
    }
}

impl Charge {
    /// Takes room for `bytes` more, and says whether there was some.
    pub(crate) fn grow(&mut self, bytes: usize) -> bool {
        let more = self.account.charge(bytes);
        more.map(|mut more| self.bytes += std::mem::take(&mut more.bytes)).is_some()
    }

    pub(crate) fn account(&self) -> &Arc<ByteAccount> {
        &self.account
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.used.fetch_sub(self.bytes, Relaxed);
    }
}
