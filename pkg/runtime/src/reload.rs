//! A value read from files, and read again when they change.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;

/// Files are looked at when the value is used, but not more often than this.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Makes the value from the text of each file, in the order of their paths.
type Parse<T> = fn(&[String]) -> Result<T>;

struct Loaded<T> {
    checked_at: Instant,
    /// What the files last held, even if that could not be parsed, so that a fault is logged once.
    texts: Vec<String>,
    value: Arc<T>,
}

pub(crate) struct Reloading<T> {
    paths: Vec<String>,
    parse: Parse<T>,
    loaded: Mutex<Loaded<T>>,
}

impl<T> Reloading<T> {
    pub(crate) fn new(paths: &[&str], parse: Parse<T>) -> Result<Self> {
        let paths: Vec<String> = paths.iter().map(ToString::to_string).collect();
        let texts = read_all(&paths)?;
        let value = parse(&texts).with_context(|| format!("cannot use {}", paths.join(" and ")))?;

        let loaded = Loaded { checked_at: Instant::now(), texts, value: Arc::new(value) };
        Ok(Self { paths, parse, loaded: Mutex::new(loaded) })
    }

    /// The last good value: files caught halfway through being replaced change nothing.
    pub(crate) fn get(&self) -> Arc<T> {
        let mut loaded = self.loaded.lock();
        if loaded.checked_at.elapsed() >= CHECK_INTERVAL {
            loaded.checked_at = Instant::now();
            self.reload(&mut loaded);
        }

        loaded.value.clone()
    }

    fn reload(&self, loaded: &mut Loaded<T>) {
        let Ok(texts) = read_all(&self.paths) else {
            return;
        };
        if texts == loaded.texts {
            return;
        }

        match (self.parse)(&texts) {
            Ok(value) => loaded.value = Arc::new(value),
            Err(error) => {
                tracing::warn!(files = self.paths.join(","), err = format!("{error:#}"), "Keeping the old content");
            }
        }
        loaded.texts = texts;
    }
}

fn read_all(paths: &[String]) -> Result<Vec<String>> {
    paths.iter().map(|path| std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))).collect()
}
