//! Frames with odd rules.

use super::{IN_MUSL, calling, calling_long, driven, driven_by_musl, on_top, subject};
use crate::support::{chain, record};

const TRAMPOLINE: &str = "__restore_rt|libc.so.6+0x*";

#[track_caller]
fn check_hot(source: &str, name: &str) {
    calling(subject(source, name)).assert_hot(&driven(&[name, "leaf"]));
}

/// For a stack that a deferred walk cannot finish from its copy.
#[track_caller]
fn check_past_a_copy(source: &str, name: &str) {
    calling_long(subject(source, name)).assert_hot(&driven(&[name, "leaf"]));
}

#[track_caller]
fn check_hot_on_top(source: &str, name: &str) {
    on_top(subject(source, name)).assert_hot(&driven(&[name]));
}

#[test]
fn a_signal_handler_leads_into_the_code_that_it_interrupted() {
    calling(subject("signals.c", "interrupted")).assert_hot(&driven(&[
        "interrupted",
        "faulting",
        TRAMPOLINE,
        "handler",
        "leaf",
    ]));
}

#[test]
fn a_signal_handler_under_musl() {
    let trampoline = format!("__restore_rt|{IN_MUSL}");
    for linking in ["-pie", "-static"] {
        calling_long(subject("signals.c", "interrupted").compiler("musl-gcc").flags(&[linking]))
            .assert_hot(&driven_by_musl(&[
                "interrupted",
                "faulting",
                &trampoline,
                "handler",
                "leaf",
            ]));
    }
}

#[test]
fn a_signal_handler_on_an_alternate_stack() {
    calling_long(subject("signals.c", "on_other_stack")).assert_hot(&driven(&[
        "on_other_stack",
        "faulting",
        TRAMPOLINE,
        "handler",
        "leaf",
    ]));
}

#[test]
fn a_signal_handler_inside_another() {
    let chain = driven(&["nested", TRAMPOLINE, "first_handler"]);
    calling(subject("signals.c", "nested")).assert_hot(&chain.then(&[
        "interrupted",
        "faulting",
        TRAMPOLINE,
        "handler",
        "leaf",
    ]));
}

#[test]
fn signals_while_they_are_delivered_and_return() {
    let recorded = on_top(subject("signals.c", "delivering"));
    let others = [driven(&["delivering"]), driven(&["delivering", TRAMPOLINE, "brief_handler"])];
    recorded.assert_among(&driven(&["delivering", TRAMPOLINE]), 0.03, &others);
    recorded.assert_in_kernel();
}

#[test]
fn the_s_flag_alone_makes_no_signal_frame() {
    check_hot("rules.S", "flagged_as_signal");
}

#[test]
fn alloca() {
    check_hot("frames.c", "with_alloca");
}

#[test]
fn a_realigned_stack() {
    check_hot("frames.c", "realigned");
}

#[test]
fn a_frame_of_4_mib() {
    check_past_a_copy("frames.c", "large");
}

#[test]
fn a_frame_with_more_pages_in_memory_than_a_copy_holds() {
    check_past_a_copy("frames.c", "large_and_used");
}

#[test]
fn prologues_and_epilogues() {
    let recorded = on_top(subject("rules.S", "prologues"));
    recorded.assert_among(&driven(&["prologues", "all_prologue"]), 0.5, &[driven(&["prologues"])]);
    recorded.assert_in_kernel();
}

#[test]
fn a_function_that_ends_in_a_call() {
    check_hot("rules.S", "ends_in_call");
}

#[test]
fn a_recursion_1000_deep() {
    calling(subject("frames.c", "recurse_1000"))
        .assert_hot(&driven(&["recurse_1000"]).recursing("descend", 1000).then(&["leaf"]));
}

#[test]
fn a_coroutine_from_makecontext() {
    calling(subject("frames.c", "with_context")).assert_hot(&chain(&[
        "__start_context|libc.so.6+0x*",
        "coroutine",
        "leaf",
    ]));
}

#[test]
fn a_coroutine_that_switches_stacks_itself() {
    calling(subject("rules.S", "switching")).assert_hot(&chain(&["coroutine_entry", "leaf"]));
}

#[test]
fn a_frame_on_another_stack_leads_back_to_the_first() {
    check_past_a_copy("rules.S", "borrowing_a_stack");
}

#[test]
fn a_cfa_in_a_slot_of_the_frame() {
    check_hot("rules.S", "indirect");
    check_hot_on_top("rules.S", "indirect");
}

#[test]
fn a_cfa_in_a_slot_that_a_register_picks() {
    check_hot_on_top("rules.S", "indexed");
}

#[test]
fn a_cfa_in_rbx_stays_in_the_kernel_in_the_top_frame() {
    check_hot_on_top("rules.S", "cfa_in_rbx");
}

#[test]
fn a_cfa_in_rbx_is_deferred_in_a_caller() {
    calling(subject("rules.S", "cfa_in_rbx")).assert_deferred(&driven(&["cfa_in_rbx", "leaf"]));
}

#[test]
fn an_expression_that_no_rule_can_say_is_deferred() {
    calling(subject("rules.S", "odd_expression"))
        .assert_deferred(&driven(&["odd_expression", "leaf"]));
}

#[test]
fn the_assembly_of_openssl() {
    for (name, entry) in [("sha512", "SHA512_Update"), ("rsa", "BN_mod_exp_mont_consttime")] {
        // Loading libcrypto takes some milliseconds, which must stay well under 1%.
        let program = subject("openssl.c", name).flags(&["-lcrypto"]).build();
        record(&[&program, "top", "2000"]).assert_hot(&driven(&[name, entry]).and_below());
    }
}
