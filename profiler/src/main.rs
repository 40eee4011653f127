#[global_allocator]
static ALLOCATOR: rprof::cli::Allocator = rprof::cli::Allocator;

fn main() -> std::process::ExitCode {
    rprof::cli::main()
}
