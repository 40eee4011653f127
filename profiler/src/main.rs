fn main() -> std::process::ExitCode {
    rprof::cli::main()
}
