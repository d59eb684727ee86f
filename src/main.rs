//! The `deja` command.

// The system allocator is slow when one thread frees what another allocated, as every input is.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    deja::cli::main()
}
