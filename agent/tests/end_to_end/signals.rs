//! A signal ends a recording, and the recording is still written.

use std::{thread, time::Duration};

use rustix::process::Signal;

use crate::support::{Lab, RECORD, Running, fixture, from_main};

/// Uses 300 ms of CPU time, says so, and waits for a signal or for the end of its input.
const WORK: &str = r#""$0" shallow 300; echo ready; read go"#;

fn start_command(lab: &Lab, prefix: &[&str], script: &str) -> Running {
    let env = [&["env", "--default-signal"], prefix].concat();
    let mut cairn =
        lab.start(&[&env, RECORD, &["--", "sh", "-c", script, &fixture("chain.c")]].concat());
    cairn.until("command", |cairn| cairn.stdout().contains("ready"));
    cairn
}

#[track_caller]
fn assert_work_is_written(lab: &Lab) {
    let recorded = lab.recorded();
    assert!(recorded.count_with(&from_main(&["outer", "middle", "leaf"])) >= 250, "{recorded}");
}

/// Runs a shell command on a terminal of its own, whose output is the process's stdout.
fn on_terminal(lab: &Lab, command: &str) -> Running {
    let command = format!("exec env --default-signal TERM=xterm {command}");
    Running::start(lab.command(&["script", "-qefc", &command, "/dev/null"]).env("SHELL", "/bin/sh"))
}

const RECORD_IN_SHELL: &str = r#""$CAIRN" record -F 997 -o out.folded --stats out.json"#;

#[test]
fn a_signal_is_passed_on_to_the_command() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let lab = Lab::new();
        let cairn = start_command(&lab, &[], WORK);
        cairn.signal(signal);
        cairn.wait().expect(128 + signal.as_raw());
        assert_work_is_written(&lab);
    }
}

#[test]
fn the_profile_does_not_wait_for_a_command_that_ignores_the_signal() {
    let lab = Lab::new();
    let mut cairn = start_command(&lab, &[], &format!("trap '' TERM; {WORK}; exit 7"));
    cairn.signal(Signal::TERM);
    cairn.until("notice", |cairn| cairn.stderr().contains("waiting for sh"));
    assert_work_is_written(&lab);
    cairn.send("\n");
    cairn.wait().expect(7);
}

#[test]
fn under_nohup_a_hang_up_ends_nothing() {
    let lab = Lab::new();
    let mut cairn = start_command(&lab, &["nohup"], r#"echo ready; read go; "$0" shallow 300"#);
    cairn.signal(Signal::HUP);
    cairn.send("\n");
    cairn.wait().expect(0);
    assert_work_is_written(&lab);
}

#[test]
fn a_signal_ends_the_recording_of_a_pid_and_not_the_process() {
    let (chain, lab) = (fixture("chain.c"), Lab::new());
    let mut target = lab.start_spinning(&[&chain, "shallow", "120000"]);
    for signal in [Signal::TERM, Signal::INT] {
        let mut cairn = lab.start(&[RECORD, &["--pid", &target.pid()]].concat());
        cairn.until_sampling();
        thread::sleep(Duration::from_millis(700));
        cairn.signal(signal);
        cairn.wait().expect(0);
        lab.recorded().assert_chain(&from_main(&["outer", "middle", "leaf"]));
        assert!(target.is_alive());
    }
}

#[test]
fn a_command_keeps_the_terminal_and_gets_ctrl_c_once() {
    let (chain, lab) = (fixture("chain.c"), Lab::new());
    let script = r#"trap "echo interrupted" INT; test -t 0 -a -t 1 -a -t 2 || exit
                    "$0" shallow 300; echo ready; until read go; do :; done; exit 5"#;
    let mut terminal =
        on_terminal(&lab, &format!("{RECORD_IN_SHELL} -- sh -c '{script}' '{chain}'"));
    terminal.until("command", |terminal| terminal.stdout().contains("ready"));
    terminal.send("\x03");
    terminal.until("closing line", |terminal| terminal.stdout().contains("written to"));
    terminal.send("\n");
    let ended = terminal.wait().expect(5);
    assert_work_is_written(&lab);
    assert_eq!(ended.stdout.matches("interrupted").count(), 1, "{ended}");
    assert!(ended.stdout.starts_with("cairn: recording sh at 997 Hz"), "{ended}");
    assert!(!ended.stdout.contains('\x1b'), "nothing is redrawn over a command: {ended}");
}

#[test]
fn a_terminal_shows_progress_until_ctrl_c() {
    let (chain, lab) = (fixture("chain.c"), Lab::new());
    let target = lab.start_spinning(&[&chain, "shallow", "120000"]);
    let mut terminal = on_terminal(&lab, &format!("{RECORD_IN_SHELL} --pid {}", target.pid()));
    let hundreds = regex::Regex::new("recording at 997 Hz: .* [0-9]{3,} samples").unwrap();
    terminal.until("progress", |terminal| hundreds.is_match(&terminal.stdout()));
    terminal.send("\x03");
    let ended = terminal.wait().expect(0);
    assert!(ended.stdout.trim_end().ends_with("complete, written to out.folded"), "{ended}");
    lab.recorded().assert_chain(&from_main(&["outer", "middle", "leaf"]));
}
