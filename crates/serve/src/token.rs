//! The bearer token of `serve --http`.

use std::env;

use serde::{Deserialize, Serialize};
use tenon_config::{Paths, files};
use tenon_platform::random::generate_secret;

use crate::ServeError;

const TOKEN_ENV_VAR: &str = "TENON_SERVE_TOKEN";

#[derive(Serialize, Deserialize)]
struct TokenFile {
    version: u32,
    token: String,
}

impl Default for TokenFile {
    fn default() -> Self {
        Self { version: 1, token: generate_token() }
    }
}

/// Returns the token in `TENON_SERVE_TOKEN`, or else the stored token, which is generated on first use.
pub fn load_token(paths: &Paths) -> Result<String, ServeError> {
    let file = paths.secrets().join("serve.json");
    let (token, origin) = match env::var_os(TOKEN_ENV_VAR).filter(|token| !token.is_empty()) {
        Some(token) => (token.to_string_lossy().into_owned(), TOKEN_ENV_VAR.to_owned()),
        None => (
            files::update_state(&file, |stored: &mut TokenFile| stored.token.clone())
                .map_err(ServeError::TokenFile)?,
            paths.display_relative(&file),
        ),
    };
    let is_valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    if is_valid { Ok(token) } else { Err(ServeError::InvalidToken { origin }) }
}

pub fn generate_token() -> String {
    generate_secret::<32>()
}
