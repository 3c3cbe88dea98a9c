//! The daemon, and the few commands that come with it. `cli` says which there are, and `daemon` starts the controllers.

mod bootstrap;
mod cleanup;
mod cli;
mod config_file;
mod daemon;
mod foreign;
mod generate;
mod kubeconfig;
mod operand;
mod output;
mod serve;
mod stage;
mod version;

use std::{io::Write, process::ExitCode};

use anyhow::Result;

const NAME: &str = "olm-controller-manager";
/// How the names of this project's crates begin. What other crates log is shown only from `-v=8`.
const CRATE_PREFIX: &str = "olm";

/// The work is mostly waiting, so a large machine needs no more threads than a small one.
const WORKER_THREADS: usize = 2;
const THREAD_STACK_BYTES: usize = 8 << 20;

/// Installing a bundle takes many times the memory that the daemon needs at rest. glibc's `malloc` would keep that for
/// good, and jemalloc gives it back. Its options are in `.cargo/config.toml`.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Unlike `eprintln!`, this does not panic if stderr is closed.
            let _ = writeln!(std::io::stderr(), "Error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    olm_runtime::pki::install_provider();
    let args: Vec<String> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .thread_stack_size(THREAD_STACK_BYTES)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(cli::run(&args));

    // Dropping the runtime would wait for blocking work, such as a catalog that is being unpacked.
    runtime.shutdown_background();
    outcome
}
