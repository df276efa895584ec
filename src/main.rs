fn main() -> std::process::ExitCode {
    mapjoin::cli::main(std::env::args_os()).into()
}
