//! Channels to a thread that sleeps on a bell of its own.
//!
//! A channel wakes its receiver while it holds a lock. On a busy CPU the receiver then runs at once,
//! and has to wait for that lock: two more context switches for each message.

use crossbeam_channel::Sender;
use crossbeam_utils::sync::Unparker;

/// A sender that rings after each message, and after it has gone.
pub(super) struct Post<T> {
    sender: Sender<T>,
    bell: RingsWhenDropped,
}

struct RingsWhenDropped(Unparker);

impl<T> Post<T> {
    pub fn new(sender: Sender<T>, bell: &Unparker) -> Self {
        Self { sender, bell: RingsWhenDropped(bell.clone()) }
    }

    /// Says whether the message has been taken. It never waits.
    pub fn send(&self, message: T) -> bool {
        let is_sent = self.sender.try_send(message).is_ok();
        self.bell.0.unpark();
        is_sent
    }

    pub fn is_empty(&self) -> bool {
        self.sender.is_empty()
    }
}

impl Drop for RingsWhenDropped {
    fn drop(&mut self) {
        self.0.unpark();
    }
}
