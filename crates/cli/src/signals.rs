//! Signal handling for graceful shutdown.

use anyhow::Result;
use tenon_platform::signal::{Signal, SignalListener};
use tokio_util::sync::CancellationToken;

use crate::exit::ExitStatus;

/// Returns a token that the first SIGINT, SIGTERM or SIGHUP cancels. A second signal exits immediately.
/// A signal that was ignored at startup has no effect.
pub fn cancel_on_signal() -> Result<CancellationToken> {
    let kinds = [Signal::Interrupt, Signal::Terminate, Signal::Hangup];
    let cancel = CancellationToken::new();
    for kind in kinds {
        let (mut signals, cancel) = (SignalListener::new(kind)?, cancel.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                if cancel.is_cancelled() {
                    std::process::exit(ExitStatus::Interrupted as i32);
                }
                cancel.cancel();
            }
        });
    }
    Ok(cancel)
}
