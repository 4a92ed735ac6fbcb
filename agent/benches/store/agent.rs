//! A real agent on the generated store, and the questions that are timed.

use std::{
    ffi::OsString,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use cairn_formats::text::rfc3339;

use crate::history;

/// What is asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Top,
    /// The same of the pods whose name begins with one of half of the letters.
    TopOfPods,
    /// The same of all pods. With a matcher it is added up from stacks, not from sums by function.
    TopOfAllPods,
    /// What the page fetches.
    Graph,
    Series,
}

/// An agent that samples a sleeping process of its own. Both end when it is dropped.
pub struct Agent {
    processes: [Child; 2],
    binary: OsString,
    socket: PathBuf,
}

impl Agent {
    pub fn start(binary: OsString, data: &Path) -> Result<Self> {
        let (sleeper, socket) = (Command::new("sleep").arg("3600").spawn()?, data.join("socket"));
        let mut command = Command::new(&binary);
        command.args(["agent", "--config", "/dev/null", "--pid", &sleeper.id().to_string()]);
        command.args(["--listen", &format!("unix:{}", socket.display())]);
        command.args([
            "--retention",
            "10000d",
            "--max-store-size",
            "64GiB",
            "--min-free-space",
            "0",
        ]);
        let agent = command.arg("--data-dir").arg(data).stderr(Stdio::piped()).spawn()?;
        let mut agent = Self { processes: [agent, sleeper], binary, socket };
        let log = BufReader::new(agent.processes[0].stderr.as_mut().context("no log")?);
        let mut lines = log.lines().map_while(Result::ok);
        ensure!(lines.any(|line| line.contains("listening on")), "the agent did not start");
        Ok(agent)
    }

    /// The seconds that its own client, or curl, takes for the last `length` of the history, and what
    /// that prints.
    pub fn ask(&self, question: Question, length: Duration) -> Result<(f64, String)> {
        let [since, until] =
            [history::end() - length, history::end()].map(|it| rfc3339(it).unwrap_or_default());
        let mut command = Command::new(&self.binary);
        command.arg(if question == Question::Series { "series" } else { "query" });
        command.args(["--server", &format!("unix:{}", self.socket.display())]);
        command.args(["--since", &since, "--until", &until]);
        match question {
            Question::Top => &mut command,
            Question::TopOfPods => command.args(["--where", "pod=~[a-m].*"]),
            Question::TopOfAllPods => command.args(["--where", "pod!=none"]),
            Question::Series => command.args(["--by", "pod", "--format", "json"]),
            Question::Graph => {
                command = Command::new("curl");
                command.args(["--silent", "--fail-with-body", "--unix-socket"]).arg(&self.socket);
                command.arg(format!("http://localhost/api/profile?since={since}&until={until}"))
            }
        };
        let start = Instant::now();
        let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
        ensure!(output.status.success(), "{command:?}: {output:?}");
        Ok((start.elapsed().as_secs_f64(), String::from_utf8(output.stdout)?))
    }

    /// Its resident memory now, and the most that it has been, in MiB.
    pub fn memory(&self) -> Result<[f64; 2]> {
        let status = procfs::process::Process::new(self.processes[0].id() as i32)?.status()?;
        Ok([status.vmrss, status.vmhwm].map(|kib| kib.unwrap_or(0) as f64 / 1024.0))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
