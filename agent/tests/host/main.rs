//! Profiles a whole, busy host: a PID namespace of the test's own, or a guest. It needs root.

#[path = "../support/mod.rs"]
mod support;

mod counters;
mod footprint;
mod libraries;
mod namespace;
mod profile;
mod programs;

mod budget;
mod confinement;
mod containers;
mod faults;
mod kernel;
mod labels;
mod lives;
mod mappings;

#[test]
fn a_busy_host_is_profiled_on_linux_5_10() {
    kernel::check("5.10");
}
