//! The signals that ask the process to stop. A container's first process has no default handler for them.

use tokio::signal::unix::{SignalKind, signal};

/// Starts listening at once, and returns a future that resolves on SIGTERM or SIGINT.
pub fn requested() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
