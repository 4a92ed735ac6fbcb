//! C, C++ and Rust, optimized and without frame pointers, give the chains in their sources.

use crate::support::{Chain, fixture, from_main, from_thread, record};

#[track_caller]
fn check(source: &str, mode: &str, chain: Chain) {
    record(&[&fixture(source), mode, "1000"]).assert_chain(&chain);
}

/// The user frames go on into libc's `read`, and the kernel's frames follow from its entry.
#[track_caller]
fn check_system_calls(source: &str, chain: Chain) {
    let recorded = record(&[&fixture(source), "syscalls", "1000"]);
    recorded.assert_chain(&chain.and_below());
    let reading = recorded.count_where(|line| {
        line.user.iter().rev().take(3).any(|frame| frame.ends_with("read"))
            && line.kernel.first().is_some_and(|frame| frame.contains("entry"))
            && line.kernel.iter().any(|frame| frame == "vfs_read")
    });
    assert!(recorded.share(reading) >= 0.9, "{recorded}");
}

#[test]
fn c_shallow() {
    check("chain.c", "shallow", from_main(&["outer", "middle", "leaf"]));
}

#[test]
fn c_90_deep() {
    check("chain.c", "deep", from_main(&[]).recursing("descend", 90).then(&["leaf"]));
}

#[test]
fn c_in_threads() {
    check("chain.c", "threads", from_thread(&["worker", "outer", "middle", "leaf"]));
}

#[test]
fn c_in_system_calls() {
    check_system_calls("chain.c", from_main(&["reader"]));
}

const CPP_LEAF: &str = "app::Solver<long>::leaf() const";

#[test]
fn cpp_shallow() {
    check("chain.cpp", "shallow", from_main(&["app::outer(long)", CPP_LEAF]));
}

#[test]
fn cpp_90_deep() {
    let chain = from_main(&[]).recursing("app::descend(int, long)", 90).then(&[CPP_LEAF]);
    check("chain.cpp", "deep", chain);
}

#[test]
fn cpp_in_threads() {
    let chain = from_thread(&["execute_native_thread_routine|libstdc++.so.6*+0x*"])
        .then(&["std::thread::_State_impl<*>::_M_run()"])
        .then(&["app::worker(long)", "app::outer(long)", CPP_LEAF]);
    check("chain.cpp", "threads", chain);
}

#[test]
fn cpp_in_system_calls() {
    check_system_calls("chain.cpp", from_main(&["app::reader(long)"]));
}

const RUST_RUNTIME: &str = "std::*|<std::*|core::*|<core::*|<&dyn core::*|<alloc::*...";

fn from_rust_main(frames: &[&str]) -> Chain {
    from_main(&[RUST_RUNTIME, "chain::main"]).then(frames)
}

#[test]
fn rust_shallow() {
    check("chain.rs", "shallow", from_rust_main(&["chain::outer", "chain::leaf"]));
}

#[test]
fn rust_90_deep() {
    let chain = from_rust_main(&[]).recursing("chain::descend", 90).then(&["chain::leaf"]);
    check("chain.rs", "deep", chain);
}

#[test]
fn rust_in_threads() {
    let chain = from_thread(&[RUST_RUNTIME, "chain::worker", "chain::outer", "chain::leaf"]);
    check("chain.rs", "threads", chain);
}

#[test]
fn rust_in_system_calls() {
    check_system_calls("chain.rs", from_rust_main(&["chain::reader"]));
}
