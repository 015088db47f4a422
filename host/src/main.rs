fn main() -> std::process::ExitCode {
    kubewright::cli::main()
}
