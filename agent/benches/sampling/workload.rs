//! Builds and runs the programs that are sampled.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, ensure};
use tempfile::TempDir;

/// A built program.
pub struct Workload(TempDir);

/// A program that has reached the work that is to be sampled. It is killed when this is dropped.
pub struct Running(Child);

impl Workload {
    pub fn build(source: &str, flag: &str) -> anyhow::Result<Self> {
        let directory = TempDir::new()?;
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads").join(source);
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", flag, "-o"]).arg(directory.path().join("workload")).arg(&source);
        ensure!(gcc.status().context("cannot run gcc")?.success(), "cannot build {source:?}");
        Ok(Self(directory))
    }

    pub fn start(&self, arguments: &[String]) -> anyhow::Result<Running> {
        let mut command = Command::new(self.0.path().join("workload"));
        let mut running = Running(command.args(arguments).stdout(Stdio::piped()).spawn()?);
        let mut line = String::new();
        BufReader::new(running.0.stdout.take().context("no pipe")?).read_line(&mut line)?;
        ensure!(line == "ready\n", "the workload did not start");
        Ok(running)
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
