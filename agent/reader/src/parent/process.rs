//! What the daemon sees of one of its helper processes.

use std::{
    fs::File,
    os::{fd::OwnedFd, unix::fs::FileExt},
    time::Duration,
};

use nix::time::ClockId;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    process::{Pid, Signal, pidfd_send_signal, setpriority_process},
};

pub(super) struct Helper {
    pid: Pid,
    pidfd: OwnedFd,
    statm: Option<File>,
    clock: Option<ClockId>,
}

impl Helper {
    pub fn new(pid: Pid, pidfd: OwnedFd) -> Self {
        let clock =
            ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(pid.as_raw_nonzero().get())).ok();
        Self { pid, pidfd, statm: File::open(format!("/proc/{pid}/statm")).ok(), clock }
    }

    pub fn kill(&self) {
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
    }

    pub fn ends_within(&self, time: Duration) -> bool {
        let time = Timespec::try_from(time).unwrap_or_default();
        retry_on_intr(|| poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], Some(&time))) == Ok(1)
    }

    pub fn is_alive(&self) -> bool {
        !self.ends_within(Duration::ZERO)
    }

    /// Without `CAP_SYS_NICE` or `RLIMIT_NICE`, it cannot be lowered.
    pub fn set_niceness(&self, niceness: i32) {
        if self.is_alive() {
            let _ = setpriority_process(Some(self.pid), niceness);
        }
    }

    /// Zero once it has gone.
    pub fn cpu_time(&self) -> Duration {
        self.clock.and_then(|it| it.now().ok()).map_or(Duration::ZERO, Duration::from)
    }

    /// Its resident bytes that no file backs. Unlike `smaps`, this takes no lock of the process.
    pub fn memory(&self) -> u64 {
        let mut text = [0; 128];
        let length = self.statm.as_ref().and_then(|it| it.read_at(&mut text, 0).ok()).unwrap_or(0);
        let text = String::from_utf8_lossy(&text[..length]);
        let mut pages = text.split(' ').skip(1).map(|word| word.parse().unwrap_or(0u64));
        let (resident, of_files) = (pages.next().unwrap_or(0), pages.next().unwrap_or(0));
        resident.saturating_sub(of_files) * rustix::param::page_size() as u64
    }
}
