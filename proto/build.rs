//! Generates the API.
fn main() {}
