//! Collects what a test's own thread logs.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tracing::subscriber::DefaultGuard;

use super::Options;

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct Capture {
    buffer: Buffer,
    _subscriber: DefaultGuard,
}

impl Capture {
    pub fn start(format: &str, verbosity: u16) -> Self {
        let options = Options { format: format.into(), verbosity, ..Options::default() };
        let buffer = Buffer::default();
        let writer = buffer.clone();
        let subscriber = super::subscriber(&options, env!("CARGO_CRATE_NAME"), move || writer.clone()).unwrap();

        Self { buffer, _subscriber: tracing::subscriber::set_default(subscriber) }
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.buffer.0.lock().clone()).unwrap()
    }

    /// Each klog line, from its message on.
    pub fn without_headers(&self) -> Vec<String> {
        self.text().lines().map(|line| line.split_once("] ").unwrap().1.to_owned()).collect()
    }
}
