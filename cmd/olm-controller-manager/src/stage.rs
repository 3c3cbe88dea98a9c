//! The command `stage`. An init container runs it, to put this program where an image that holds only data can run it.

use std::{fs, io, path::Path};

use anyhow::{Context, Result};
use olm_runtime::flags::{FlagSet, Options as _, Settings};

use crate::NAME;

olm_runtime::options! {
    struct Options("stage", "Staging") {
        /// The folder to copy into.
        "output" output: String = ".".into(),
    }
}

pub fn flags() -> FlagSet {
    FlagSet::new(vec![Options::section()])
}

pub async fn run(settings: Settings) -> Result<()> {
    let options: Options = settings.get()?;
    let target = Path::new(&options.output).join(NAME);

    copy_self(&target).with_context(|| format!("cannot write {}", target.display()))
}

/// The copy gets its name only when it is whole. That also replaces an earlier copy that is running.
fn copy_self(target: &Path) -> io::Result<()> {
    let staged = target.with_extension("new");

    fs::copy(std::env::current_exe()?, &staged)?;
    fs::rename(&staged, target)
}
