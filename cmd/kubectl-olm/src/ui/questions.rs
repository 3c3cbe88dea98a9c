//! Questions to the user. Without a terminal, nothing is asked.

use std::io::{IsTerminal, Write};

use anyhow::{Result, bail};
use olm_client::Failure;

use super::clean;
use crate::cli::Global;

/// The answer to a question, in lower case, or `None` where nobody is there to ask.
pub async fn ask(question: &str) -> Result<Option<String>> {
    if !std::io::stdin().is_terminal() {
        return Ok(None);
    }

    write!(std::io::stderr(), "{} ", clean(question))?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;

    Ok(Some(answer.unwrap_or_default().trim().to_lowercase()))
}

/// Whether the answer is yes, or `None` where nobody is there to ask.
pub async fn agrees(question: &str) -> Result<Option<bool>> {
    let answer = ask(&format!("{question} [y/N]")).await?;
    Ok(answer.map(|answer| answer == "y" || answer == "yes"))
}

/// Fails unless the user agrees, or has given `--yes`.
pub async fn confirm(global: &Global, question: &str) -> Result<()> {
    if global.yes {
        return Ok(());
    }

    match agrees(question).await? {
        Some(true) => Ok(()),
        Some(false) => bail!(Failure::Undecided("declined".into())),
        None => bail!(Failure::Undecided("there is no terminal to ask on; give --yes to go ahead".into())),
    }
}
