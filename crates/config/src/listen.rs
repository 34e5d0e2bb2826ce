//! The `remoteListen` setting: the address on which remote control is served.

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};
use tenon_protocol::Diagnostic;
use url::Url;

use crate::{
    json::Node,
    keys::{self, KeyVisitor, Setting},
};

const DEFAULT_PORT: u16 = 7460;

#[derive(Debug, Clone, PartialEq)]
pub struct ListenConfig {
    pub address: SocketAddr,
    /// The URL that devices use to reach `address`, if they connect through a tunnel or by hostname.
    pub url: Option<Url>,
    pub always_tls: bool,
}

impl Default for ListenConfig {
    fn default() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(), url: None, always_tls: false }
    }
}

impl ListenConfig {
    pub fn needs_tls(&self) -> bool {
        self.always_tls || !self.address.ip().to_canonical().is_loopback()
    }

    fn declare_keys(&mut self, keys: &mut KeyVisitor) {
        keys.add_custom("address", "An IP address, with or without a port.", String::json_schema, |entry| {
            parse_address(entry).map(|address| self.address = address)
        });
        keys.add_custom("url", "The URL at which devices reach it.", String::json_schema, |entry| {
            parse_url(entry).map(|url| self.url = Some(url))
        });
        keys.add_key("alwaysTls", "Whether to use TLS on loopback too.", |enabled| self.always_tls = enabled);
    }

    fn object_schema() -> Value {
        keys::build_object_schema(|keys| Self::default().declare_keys(keys))
    }
}

impl Setting for ListenConfig {
    fn read(setting: &Node) -> Result<Self, Diagnostic> {
        let mut listen = Self::default();
        let Ok(entries) = setting.entries() else {
            return Ok(Self { address: parse_address(setting)?, ..listen });
        };
        for entry in entries {
            if !keys::read_entry(entry, |keys| listen.declare_keys(keys))? {
                return Err(keys::unknown_key_diagnostic(entry, &Self::object_schema()));
            }
        }
        Ok(listen)
    }

    fn json_schema() -> Value {
        json!({ "anyOf": [{ "type": "string" }, Self::object_schema()] })
    }
}

fn parse_address(entry: &Node) -> Result<SocketAddr, Diagnostic> {
    let text = entry.as_str().unwrap_or_default();
    let address = text.parse().or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, DEFAULT_PORT)));
    address.map_err(|_| entry.type_mismatch("an IP address, with or without a port,", r#""127.0.0.1:7460""#))
}

fn parse_url(entry: &Node) -> Result<Url, Diagnostic> {
    let is_secure =
        |url: &Url| url.scheme() == "https" || url.scheme() == "http" && tenon_net::address::is_loopback(url);
    let is_origin_only = |url: &Url| url.as_str() == url.origin().ascii_serialization() + "/";
    let url = entry.as_str()?.parse().ok().filter(is_secure).filter(is_origin_only);
    url.ok_or_else(|| entry.type_mismatch("an https URL without a path", r#""https://desk.example.ts.net""#))
}
