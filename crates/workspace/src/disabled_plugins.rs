//! Tracks which plugins the user has disabled. Disabling one takes effect at once, even during a turn.

use std::sync::{Arc, Mutex};

use tenon_config::Paths;
use tenon_platform::{FileFingerprint, blocking::run_blocking};
use tenon_plugins::enablement;

#[derive(Debug, thiserror::Error)]
#[error("The user has disabled the plugin {plugin}.")]
pub struct PluginDisabledError {
    pub plugin: String,
}

/// The names in the state file, with the file's fingerprint from just before they were read.
#[derive(Default)]
pub struct DisabledPlugins(Mutex<(FileFingerprint, Arc<[String]>)>);

impl DisabledPlugins {
    /// Costs one `stat` while the state file is unchanged.
    pub async fn list_names(&self, paths: &Paths) -> Arc<[String]> {
        let fingerprint = FileFingerprint::from_path(&enablement::get_state_file(paths));
        let (recorded, names) = self.0.lock().expect("not poisoned").clone();
        if recorded.matches(&fingerprint) {
            return names;
        }
        let paths = paths.clone();
        let names: Arc<[String]> = run_blocking(move || enablement::list_disabled(&paths)).await.into();
        *self.0.lock().expect("not poisoned") = (fingerprint, names.clone());
        names
    }
}
