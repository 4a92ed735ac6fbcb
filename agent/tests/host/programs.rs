//! The programs that the scripts run, and their chains.

use crate::support::{Chain, Fixture, fixture, from_main};

/// The shell functions that the scripts use.
pub const PRELUDE: &str = include_str!("../fixtures/host/prelude.sh");

/// `puppet`, `one.so` and `two.so`.
pub fn usual() -> [String; 3] {
    [fixture("host/puppet.c"), library("one", 400).build(), library("two", 900).build()]
}

pub fn library(name: &str, locals: u32) -> Fixture {
    Fixture::new("host/library.c")
        .flags(&["-shared", "-fPIC", &format!("-DNAME={name}"), &format!("-DLOCALS={locals}")])
        .named(&format!("{name}.so"))
}

/// A puppet's `spin`.
pub fn own() -> Chain {
    from_main(&["act", "own"])
}

/// A puppet's `one`, in `one.so`.
pub fn one() -> Chain {
    from_main(&["act", "with_one", "one_entry", "one_leaf"])
}

/// A puppet's `two`, in `two.so`.
pub fn two() -> Chain {
    from_main(&["act", "with_two", "two_entry", "two_leaf"])
}
