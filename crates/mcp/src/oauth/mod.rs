//! OAuth login for remote servers. rmcp performs discovery, client registration and the authorization
//! code exchange. This module stores and refreshes the tokens, which all Tenon processes share.

mod callback;
mod http_client;
mod login;
mod token_store;

pub use login::Login;
pub use token_store::TokenStore;
