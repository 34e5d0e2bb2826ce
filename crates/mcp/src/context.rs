//! The state that all servers of a pool share.

use std::sync::Arc;

use tenon_config::Paths;

use crate::secrets::Secrets;

pub struct PoolContext {
    pub paths: Paths,
    /// Returns the names of the variables that currently hold model providers' API keys.
    pub get_withheld_variables: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    pub secrets: Arc<Secrets>,
}
