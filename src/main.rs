#[global_allocator]
static ALLOCATOR: mapjoin_table::Allocator = mapjoin_table::Allocator;

fn main() -> std::process::ExitCode {
    mapjoin::cli::main(std::env::args_os()).into()
}
