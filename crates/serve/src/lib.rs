//! Exposes Tenon as a single MCP server to other agents. Every call passes the permission check as a call of
//! an external agent.

mod call;
mod error;
mod frontend;
mod http;
mod server;
mod token;

pub use error::ServeError;
pub use http::{AddressError, HttpListener, parse_loopback_address};
pub use server::Server;
pub use token::load_token;
