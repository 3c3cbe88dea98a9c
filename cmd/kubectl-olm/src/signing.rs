//! `--sign-key`, for the commands that put images in a registry.

use std::{
    io::IsTerminal,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail};
use olm_signature::{EncryptedKey, KeyError, SigningKey};

use crate::ui;

const PASSWORD_VARIABLE: &str = "COSIGN_PASSWORD";

#[derive(Default, clap::Args)]
pub struct SignArgs {
    /// Sign with this private key of cosign's. Its password is COSIGN_PASSWORD, or is asked for
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
}

impl SignArgs {
    pub fn is_requested(&self) -> bool {
        self.sign_key.is_some()
    }

    /// Call this before anything is pushed, so that a wrong password leaves no unsigned image behind.
    pub fn key(&self) -> Result<Option<SigningKey>> {
        let Some(path) = &self.sign_key else {
            return Ok(None);
        };
        open(path).map(Some).with_context(|| format!("cannot sign with {}", path.display()))
    }
}

fn open(path: &Path) -> Result<SigningKey> {
    let key = EncryptedKey::load(path)?;

    if let Some(password) = std::env::var_os(PASSWORD_VARIABLE) {
        return match key.decrypt(&password.into_vec()) {
            Err(KeyError::WrongPassword) => bail!("the password in {PASSWORD_VARIABLE} is wrong"),
            outcome => Ok(outcome?),
        };
    }

    // A key that was made with an empty password needs no question.
    match key.decrypt(b"") {
        Err(KeyError::WrongPassword) => {}
        outcome => return Ok(outcome?),
    }

    if !std::io::stdin().is_terminal() {
        bail!("there is no terminal to ask for its password on; set {PASSWORD_VARIABLE}");
    }
    let password = rpassword::prompt_password(format!("Password for {}: ", ui::line(path.display())))?;
    Ok(key.decrypt(password.as_bytes())?)
}
