//! Go, JIT code and each language, with one version of each runtime. It needs root.

#[path = "../support/mod.rs"]
mod support;

mod container;
mod damage;
mod dotnet;
mod engines;
mod go;
#[expect(dead_code, reason = "the long suites check the rest")]
mod java;
mod jit;
mod languages;
mod node;
#[expect(dead_code, reason = "the long suites check the rest")]
mod php;
mod python;
mod recording;
mod ruby;

use std::fs;

use self::{
    container::directory_of,
    recording::{FIXTURES, Recording, Stack},
    support::{CAIRN, Fixture, Lab, chain},
};

#[test]
fn go_has_its_chain_and_lines() {
    go::check_chains("conda");
}

#[test]
fn go_is_walked_back_to_its_goroutine() {
    go::check_switches("conda");
}

#[test]
fn a_deferred_walk_of_go_leads_back_to_its_goroutine_too() {
    go::check_deferred_switches("conda");
}

#[test]
fn go_is_walked_through_c() {
    go::check_cgo("conda", "lld");
}

#[test]
fn go_in_a_container() {
    let program = go::Build::stripped("conda").run();
    let recording =
        container::record(&[directory_of(&program)], &["/opt/0/fixture", "chain", "700"]);
    recording.of("busy").assert_chain(go::from_main(go::CHAIN).and_below());
}

#[test]
fn python_static_and_stripped() {
    python::check(python::SYSTEM, python::SYSTEM);
}

#[test]
fn python_as_a_shared_library() {
    let library =
        format!("-lpython{}", python::ask(python::SYSTEM, "sysconfig.get_python_version()"));
    python::check(&Fixture::new("runtimes/embedded.c").flags(&[&library]).build(), python::SYSTEM);
}

/// Each process is gone before the daemon can tell the kernel of it. The briefer ones are seldom sampled twice.
#[test]
fn the_first_samples_of_python_have_their_frames_or_a_mark() {
    let library =
        format!("-lpython{}", python::ask(python::SYSTEM, "sysconfig.get_python_version()"));
    let shared = Fixture::new("runtimes/embedded.c").flags(&[&library]).build();
    for (python, processes) in
        [python::SYSTEM, &shared].into_iter().flat_map(|it| [(it, 40), (it, 200)])
    {
        let work = format!("for _ in range({}): pass", 40_000_000 / processes);
        let script = format!("for _ in $(seq {processes}); do {python} -B -S -c '{work}'; done");
        let all = Recording::make(&Lab::new(), &["-F", "49", "--", "sh", "-c", &script]);
        let has_frames = |stack: &Stack| stack.frames.iter().any(|it| it.kind == "python");
        let running = all.filter(|it| has_frames(it) || it.has("_PyEval_EvalFrameDefault"));
        let bare = running.filter(|it| !has_frames(it));
        assert!(bare.stacks.iter().all(|it| it.incomplete.is_some()), "{bare}");
        assert!(running.samples() >= 20 && bare.samples() * 4 <= running.samples(), "{running}");
    }
}

#[test]
fn a_greenlet_begins_at_its_own_root() {
    let script = format!("{FIXTURES}/greenlets.py");
    let recording = Recording::make(&Lab::new(), &["--", python::SYSTEM, &script]);
    let root =
        chain(&["greenlet::UserGreenlet::inner_bootstrap*", "*...", "serve_[j]", "work_[j]"]);
    assert!(recording.share(|it| it.has("work")) >= 0.8, "{recording}");
    recording.filter(|it| it.has("work")).assert_chain(root.and_below());
}

#[test]
fn python_in_a_container() {
    let extension = python::extension(python::SYSTEM);
    let recording = container::record(
        &[directory_of(&extension)],
        &[python::SYSTEM, "/fixtures/chain.py", "500", "chain"],
    );
    python::essence(&recording).of("chain").assert_chain(python::through_c());
}

#[test]
fn an_unknown_python_has_a_marked_native_stack_and_one_line_in_the_log() {
    let (lab, mut bytes) = (Lab::new(), fs::read(python::SYSTEM).unwrap());
    for (old, new) in [(&b"cpython-31"[..], b"cpython-39".as_slice()), (b"xdebugpy", b"xdebugpz")] {
        let places: Vec<_> = memchr::memmem::find_iter(&bytes, old).collect();
        places.into_iter().for_each(|at| bytes[at..at + new.len()].copy_from_slice(new));
    }
    fs::copy(python::SYSTEM, lab.path("python")).unwrap();
    fs::write(lab.path("python"), bytes).unwrap();
    let twice =
        "for _ in 1 2; do PYTHONHOME=/usr ./python -B -S -c 'for _ in range(10**7): pass'; done";
    let recording = Recording::make(&lab, &["--", "sh", "-c", twice]);
    assert_eq!(recording.log.matches("lack the functions of Python 3.9").count(), 1, "{recording}");
    let running = recording.filter(|it| it.has("_PyEval_EvalFrameDefault"));
    running.assert_chain(chain(&["[incomplete: interpreter_unread]", "_start"]).and_below());
    assert!(
        recording.share(|it| it.frames.iter().all(|it| it.kind == "native")) == 1.0,
        "{recording}"
    );
}

#[test]
fn a_flame_graph_has_a_colour_for_each_kind() {
    let (program, lab) = (go::Build::stripped("conda").run(), Lab::new());
    let script = format!("{program} chain 200; python3 {FIXTURES}/shares.py 1");
    lab.run(&[CAIRN, "record", "-o", "out.svg", "--", "sh", "-c", &script]).expect(0);
    let graph = lab.read("out.svg");
    let colour = |name: &str| {
        let pattern = regex::Regex::new(&format!(
            r#"<title>{name} \([^<]*</title><rect[^>]*fill="rgb\((\d+),(\d+),(\d+)\)"#
        ));
        pattern
            .unwrap()
            .captures(&graph)
            .expect(name)
            .extract()
            .1
            .map(|it| it.parse::<u8>().unwrap())
    };
    let [go, python, native]: [[u8; 3]; 3] = ["main.leaf", "arithmetic", "_start"].map(colour);
    assert!(
        go[2] > go[0].max(go[1]) && python[1] > 200 && native[1] < 160,
        "{go:?} {python:?} {native:?}"
    );
}
