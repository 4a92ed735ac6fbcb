//! The command line: one file per subcommand.

/// Runs the command line and returns its exit status.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
