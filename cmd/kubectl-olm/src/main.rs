//! `kubectl olm`: yum for operators, from authoring to uninstall.

mod adopt;
mod aliases;
mod bundle;
mod catalog;
mod change;
mod check;
mod cli;
mod console;
mod dev;
mod explain;
mod export;
mod holds;
mod install;
mod migrate;
mod mirror;
mod operator_images;
mod preview;
mod progress;
mod query;
mod rbac;
mod registries;
mod scaffold;
mod set;
mod signing;
mod takeover;
mod ui;
mod uninstall;
mod upgrade;
mod values;
mod version;

use std::process::ExitCode;

use anyhow::Result;
use olm_client::Failure;
use olm_runtime::pki;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    cli::{Cli, Command},
    query::Listing,
};

/// What a shell reports for a program that SIGINT has ended.
const EXIT_INTERRUPTED: i32 = 130;

/// Resolves on SIGINT, SIGTERM or SIGHUP, from the moment that it is called.
fn interrupted() -> Result<impl Future<Output = ()> + Send> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;

    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

async fn run(Cli { global, command }: Cli) -> Result<()> {
    let global = &global;

    match command {
        Command::Search { words } => query::search(global, &words).await,
        Command::List { available: true, .. } => query::search(global, &[]).await,
        Command::List { upgradable: true, .. } => query::list(global, Listing::Upgradable).await,
        Command::List { .. } => query::list(global, Listing::All).await,
        Command::Info(args) => query::info(global, args).await,
        Command::Provides { kind } => query::provides(global, &kind).await,
        Command::History { package } => query::history(global, package.as_deref()).await,
        Command::Why { package } => query::why(global, &package).await,
        Command::Status => query::status(global).await,
        Command::Install(args) => install::run(global, args).await,
        Command::Upgrade(args) => upgrade::run(global, args).await,
        Command::Approve(args) => change::approve(global, args).await,
        Command::Rollback(args) => change::roll_back(global, args).await,
        Command::Set(args) => set::run(global, args).await,
        Command::Suspend(args) => holds::suspend(global, args).await,
        Command::Resume(args) => holds::resume(global, args).await,
        Command::Uninstall(args) => uninstall::run(global, args).await,
        Command::Export(args) => export::run(global, args).await,
        Command::Images(args) => operator_images::run(global, args).await,
        Command::Check(args) => check::run(global, args).await,
        Command::Catalog(command) => catalog::run(global, command).await,
        Command::Mirror(args) => mirror::run(global, *args).await,
        Command::Console(args) => console::run(global, args).await,
        Command::Migrate(args) => migrate::run(global, args).await,
        Command::Adopt(args) => adopt::run(global, args).await,
        Command::Takeover(args) => takeover::run(global, args).await,
        Command::GenCsv(args) => bundle::gen_csv(args),
        Command::Bundle(command) => bundle::run(global, command).await,
        Command::Init(args) => scaffold::init(args),
        Command::Create(command) => scaffold::create(command).await,
        Command::Dev(args) => dev::run(global, args).await,
        Command::Version(args) => version::run(global, args).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli::command().bin_name("kubectl-olm"), "kubectl-olm", &mut script);
            ui::raw(&script)
        }
    }
}

async fn dispatch() -> Result<()> {
    if let Some(outcome) = aliases::run().await {
        return outcome;
    }

    let cli = cli::parse();
    let stop = interrupted()?;

    // These end on a signal by design, and tidy up first.
    let is_server =
        matches!(cli.command, Command::Dev(_) | Command::Console(_) | Command::Catalog(catalog::Command::Serve(_)));
    if !is_server {
        // It waits on another thread, as a command may block this one.
        tokio::spawn(exit_when(stop));
    }

    Box::pin(run(cli)).await
}

async fn exit_when(interrupted: impl Future<Output = ()>) {
    interrupted.await;

    // A file that is being written is finished first.
    let _writing = olm_authoring::files::WRITING.lock();
    ui::note(format!("\nInterrupted. {}", ui::state()));
    std::process::exit(EXIT_INTERRUPTED);
}

fn run_to_end() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(8 << 20)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(dispatch());

    // Dropping the runtime would wait for its blocking tasks, such as one that reads the terminal.
    runtime.shutdown_background();
    outcome
}

fn exit_code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Failure::NotFound(_)) => 3,
        Some(Failure::Undecided(_)) => 4,
        Some(Failure::NotReady(_)) => 5,
        None => 1,
    }
}

fn main() -> ExitCode {
    pki::install_provider();

    match run_to_end() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui::error(format!("{error:#}"));
            ExitCode::from(exit_code(&error))
        }
    }
}
