//! Runs programs for the tests.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Output, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// Long enough that only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// `cairn` with these arguments. Backtraces are asked for, and must not appear.
pub fn cairn(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cairn"));
    command.args(arguments).env("RUST_BACKTRACE", "1").env_remove("CAIRN_LOG");
    command
}

pub fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(missing(command));
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The one line of error from a command that must exit with `code`.
pub fn error_of(command: &mut Command, code: i32) -> String {
    let (status, stderr) = Running::start(command).finish();
    assert_eq!(status, Some(code), "{command:?}: {stderr}");
    assert!(stderr.starts_with("cairn: ") && stderr.lines().count() == 1, "{stderr}");
    stderr
}

fn missing<T>(command: &Command) -> impl FnOnce(std::io::Error) -> T {
    move |error| panic!("cannot run {command:?}: {error}. scripts/test installs the tools")
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A child with piped output, which is killed on drop.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        Self(child.unwrap_or_else(missing(command)))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn stdout_lines(&mut self) -> impl Iterator<Item = String> + use<> {
        lines(self.0.stdout.take().unwrap())
    }

    pub fn stderr_lines(&mut self) -> impl Iterator<Item = String> + use<> {
        lines(self.0.stderr.take().unwrap())
    }

    /// Waits for its end, and returns its status and its stderr, unless that was taken.
    pub fn finish(mut self) -> (Option<i32>, String) {
        wait_until("the child exits", || self.0.try_wait().unwrap().is_some());
        let stderr = self.0.stderr.take().map(|pipe| std::io::read_to_string(pipe).unwrap());
        (self.0.wait().unwrap().code(), stderr.unwrap_or_default())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Lines until the end of `pipe`. A silence is a failure, not a hang.
fn lines(pipe: impl Read + Send + 'static) -> impl Iterator<Item = String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || BufReader::new(pipe).lines().try_for_each(|line| sender.send(line)));
    std::iter::from_fn(move || match receiver.recv_timeout(PATIENCE) {
        Ok(line) => Some(line.unwrap()),
        Err(mpsc::RecvTimeoutError::Disconnected) => None,
        Err(mpsc::RecvTimeoutError::Timeout) => panic!("gave up waiting for a line"),
    })
}
