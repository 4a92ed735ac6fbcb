//! A process that a test started, and that does not outlive the test.

use std::{
    fmt,
    fs::{self, File},
    io::Write,
    os::unix::fs::FileExt,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// Only a hang takes this long.
const LIMIT: Duration = Duration::from_secs(60);

/// A child whose output is collected. It is killed when dropped.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
}

/// What a process left behind.
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(LIMIT, condition), "waited in vain for {what}");
}

fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

impl Running {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::piped());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        match command.spawn() {
            Ok(child) => Self { child, stdout, stderr },
            Err(error) => panic!("cannot run {command:?}: {error}. Run scripts/test"),
        }
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    /// Waits until `condition` holds, which must be before the process ends.
    #[track_caller]
    pub fn until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        holds_within(LIMIT, || condition(self) || !self.is_alive());
        assert!(condition(self), "no {what}\n{}{}", self.stdout(), self.stderr());
    }

    /// Waits until this cairn samples. Starting this thread is the last step of its set-up.
    #[track_caller]
    pub fn until_sampling(&mut self) {
        self.until("pipeline", |cairn| {
            let tasks = fs::read_dir(format!("/proc/{}/task", cairn.pid())).into_iter().flatten();
            let mut names = tasks.flatten().flat_map(|task| fs::read(task.path().join("comm")));
            names.any(|name| name == b"cairn-resolve\n")
        });
    }

    #[track_caller]
    pub fn wait(self) -> Ended {
        self.wait_within(LIMIT)
    }

    #[track_caller]
    pub fn wait_within(mut self, limit: Duration) -> Ended {
        let ended = holds_within(limit, || !self.is_alive());
        assert!(ended, "still running\n{}{}", self.stdout(), self.stderr());
        Ended { status: self.child.wait().unwrap(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Reads without moving the offset, which the child shares.
fn text(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

impl Ended {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    /// It failed with `code` and a message that has each of `words`, and did not panic.
    #[track_caller]
    pub fn expect_error(self, code: i32, words: &[&str]) {
        let clear = words.iter().all(|word| self.stderr.contains(word));
        assert!(clear && !self.stderr.contains("panicked"), "expected {words:?}: {self}");
        self.expect(code);
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nstdout: {}\nstderr: {}", self.status, self.stdout, self.stderr)
    }
}
