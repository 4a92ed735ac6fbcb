//! The guest's checks on the newer kernels, for `scripts/test --full`.

#[path = "end_to_end/kernel.rs"]
mod kernel;
mod support;

#[test]
fn stacks_are_right_on_linux_6_1() {
    kernel::check("6.1");
}

#[test]
fn stacks_are_right_on_linux_6_12() {
    kernel::check("6.12");
}
