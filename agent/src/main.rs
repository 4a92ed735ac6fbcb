//! The `cairn` command.

fn main() -> std::process::ExitCode {
    cairn_agent::cli::main()
}
