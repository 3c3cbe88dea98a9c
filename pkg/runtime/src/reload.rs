//! A value read from files, and read again when they change.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;

/// Files are looked at when the value is used, but not more often than this.
const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Reloading<T> {
    paths: Vec<String>,
    parse: fn(&[String]) -> Result<T>,
    state: Mutex<(Instant, Vec<String>, Arc<T>)>,
}

fn read(paths: &[String]) -> Result<Vec<String>> {
    paths.iter().map(|path| std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))).collect()
}

impl<T> Reloading<T> {
    pub(crate) fn new(paths: &[&str], parse: fn(&[String]) -> Result<T>) -> Result<Self> {
        let paths: Vec<_> = paths.iter().map(|path| (*path).to_owned()).collect();
        let texts = read(&paths)?;
        let value = Arc::new(parse(&texts).with_context(|| format!("cannot use {}", paths.join(" and ")))?);
        Ok(Self { paths, parse, state: (Instant::now(), texts, value).into() })
    }

    /// The last good value: files caught halfway through being replaced change nothing.
    pub(crate) fn get(&self) -> Arc<T> {
        let (checked, texts, value) = &mut *self.state.lock();
        if checked.elapsed() >= INTERVAL {
            *checked = Instant::now();
            if let Some(new) = read(&self.paths).ok().filter(|new| new != texts) {
                match (self.parse)(&new) {
                    Ok(parsed) => *value = Arc::new(parsed),
                    Err(error) => tracing::warn!(
                        files = self.paths.join(","),
                        err = format!("{error:#}"),
                        "Keeping the old content"
                    ),
                }
                *texts = new;
            }
        }
        value.clone()
    }
}
