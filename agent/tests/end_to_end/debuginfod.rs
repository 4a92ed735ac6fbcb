//! `--debuginfod`, with servers on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use rustix::process::Signal;

use crate::{
    names::{prepared, with_inlined_calls, without_names},
    support::{Lab, RECORD, Running, eventually},
};

const SPLIT: &str =
    "mkdir served; objcopy --only-keep-debug program served/names; strip program; echo $ID >id";
const WAITING: &str = "waiting for 1 debug file";

/// Starts recording the program, with `variables` set and the lab as the home directory.
fn start(lab: &Lab, variables: &[(&str, &str)], flags: &[&str]) -> Running {
    let mut command = lab.command(&[RECORD, flags, &["--", "./program"]].concat());
    command.env_remove("CACHE_DIRECTORY").env_remove("XDG_CACHE_HOME");
    Running::start(command.env("HOME", lab.directory()).envs(variables.iter().copied()))
}

/// Moves this thread, and all that it starts, into a network that has loopback only.
#[allow(unsafe_code)]
fn enter_own_network(lab: &Lab) {
    // SAFETY: this flag touches neither memory nor descriptors.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0);
    lab.run(&["busybox", "ip", "link", "set", "lo", "up"]).expect(0);
}

#[test]
fn a_real_server_names_the_next_recording_but_only_when_asked() {
    const URL: &str = "http://127.0.0.1:8002";
    let lab = prepared(&[], SPLIT);
    // elfutils' server listens on every address.
    enter_own_network(&lab);
    let mut server = lab.command(&["debuginfod", "-F", "-p", "8002", "-d", "index", "served"]);
    let server = Running::start(server.env_remove("DEBUGINFOD_URLS").env("HOME", lab.directory()));
    let id = lab.read("id").trim().replace('/', "");
    let file = format!("{URL}/buildid/{id}/debuginfo");
    eventually("the server's scan", || ureq::get(&file).call().is_ok());

    let variables = [("DEBUGINFOD_URLS", URL)];
    start(&lab, &variables, &[]).wait().expect(0);
    lab.recorded().assert_chain(&without_names());
    assert!(!lab.path(".cache/cairn").exists());

    start(&lab, &variables, &["--debuginfod"]).wait().expect(0);
    assert!(lab.path(&format!(".cache/cairn/debuginfod/{id}.debug")).exists());

    drop(server);
    fs::rename(lab.path(".cache/cairn/debuginfod"), lab.path("kept")).unwrap();
    start(&lab, &[], &["--debuginfod", URL, "--debuginfod-cache", "kept"]).wait().expect(0);
    lab.recorded().assert_chain(&with_inlined_calls());
}

/// A server that answers nothing yet, and a recording that is written and waits for it.
fn waiting(lab: &Lab) -> (TcpListener, Running) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let mut cairn = start(lab, &[], &["--debuginfod", &url]);
    cairn.until("notice", |cairn| cairn.stderr().contains(WAITING));
    lab.recorded().assert_chain(&without_names());
    (server, cairn)
}

#[test]
fn a_download_that_outlasts_the_recording_is_finished() {
    let lab = prepared(&["-static"], SPLIT);
    let (server, cairn) = waiting(&lab);
    let (mut stream, _) = server.accept().unwrap();
    BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
    let file = fs::read(lab.path("served/names")).unwrap();
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", file.len()).unwrap();
    stream.write_all(&file).unwrap();
    cairn.wait().expect(0);

    start(&lab, &[], &["--debuginfod", &format!("http://{}", server.local_addr().unwrap())])
        .wait()
        .expect(0);
    lab.recorded().assert_chain(&with_inlined_calls());
}

#[test]
fn a_signal_ends_the_wait_and_keeps_the_status() {
    let lab = prepared(&["-static"], SPLIT);
    let (_server, cairn) = waiting(&lab);
    cairn.signal(Signal::INT);
    cairn.wait().expect(0);
}

#[test]
fn the_flag_needs_a_server() {
    let lab = prepared(&[], "");
    start(&lab, &[("DEBUGINFOD_URLS", " ")], &["--debuginfod"])
        .wait()
        .expect_error(2, &["DEBUGINFOD_URLS"]);
    start(&lab, &[], &["--debuginfod", "nonsense"]).wait().expect_error(2, &["nonsense"]);
}
