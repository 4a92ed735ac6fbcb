//! The `cairn` command.

fn main() -> std::process::ExitCode {
    cairn_reader::serve_if_asked();
    cairn_daemon::name_service::load_no_modules();
    cairn_agent::cli::main()
}
