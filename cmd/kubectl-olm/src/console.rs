//! `console`: serves the web console until it is interrupted.

use std::process::Stdio;

use anyhow::Result;

use crate::{cli::Global, ui};

#[derive(clap::Args)]
pub struct Console {
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, default_value = "0")]
    port: u16,
}

/// Other users can read a command line, so the token reaches the browser in a file that only its owner can.
fn open(address: &str) -> Result<tempfile::NamedTempFile> {
    let page = tempfile::Builder::new().prefix("olm-console-").suffix(".html").tempfile()?;
    std::fs::write(&page, format!("<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={address}\">"))?;

    let system_opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let opener = std::env::var("BROWSER").unwrap_or(system_opener.into());
    std::process::Command::new(opener)
        .arg(page.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;

    Ok(page)
}

pub async fn run(global: &Global, args: Console) -> Result<()> {
    let session = global.session().await?;
    let stop = crate::interrupted()?;

    let (address, server) = olm_console::start(session, args.port)?;
    ui::say(&address)?;

    // The file is deleted when this is dropped, so it is kept for as long as the server runs.
    let page = if args.no_open { None } else { Some(open(&address)) };
    if let Some(Err(_)) = page {
        ui::note("No browser could be started; open the address above.");
    }

    tokio::select! {
        served = server => Ok(served?),
        () = stop => Ok(()),
    }
}
