//! The page's URL, and validation of the `Host` and `Origin` headers against it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tenon_config::ListenConfig;
use url::{Position, Url};

use crate::error::RemoteError;

#[derive(Debug)]
pub struct PageUrl {
    /// The base URL of pairing links.
    url: Url,
    /// The scheme that the server listens with, which can differ from that of a tunnel's `url`.
    scheme: &'static str,
}

/// Returns the IP addresses of this machine's active network interfaces.
pub fn list_local_addresses() -> Vec<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.iter().filter(|interface| interface.is_oper_up()).map(if_addrs::Interface::ip).collect()
}

impl PageUrl {
    /// Calls `list_addresses` only if `listen` has the unspecified address and no `url`.
    pub fn new(
        listen: &ListenConfig,
        list_addresses: impl FnOnce() -> Vec<IpAddr>,
    ) -> Result<Self, RemoteError> {
        let scheme = if listen.needs_tls() { "https" } else { "http" };
        if let Some(url) = listen.url.clone() {
            return Ok(Self { url, scheme });
        }
        let mut ip = listen.address.ip();
        if ip.is_unspecified() {
            ip = select_lan_address(list_addresses()).ok_or(RemoteError::NoAddress)?.into();
        }
        let url = format!("{scheme}://{}", SocketAddr::new(ip, listen.address.port()));
        Ok(Self { url: url.parse().expect("an IP address and a port form a valid URL"), scheme })
    }

    pub fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    /// Returns `true` if a request with these `Host` and `Origin` headers is allowed. A foreign host
    /// indicates DNS rebinding, and a foreign origin is a cross-site request from another page.
    pub fn allows_request(&self, host: &str, origin: Option<&str>) -> bool {
        let host_origin = format!("{}://{host}", self.scheme);
        // A tunnel may listen on any loopback port of the device.
        let is_tunnel = Url::parse(&host_origin).is_ok_and(|url| {
            &url[Position::BeforeHost..Position::AfterPort] == host && tenon_net::address::is_loopback(&url)
        });
        let is_configured_host = host == &self.url[Position::BeforeHost..Position::AfterPort];
        (is_configured_host || is_tunnel)
            && origin.is_none_or(|origin| origin == self.origin() || is_tunnel && origin == host_origin)
    }
}

/// Selects the IPv4 address that a phone can most likely reach. Home and office networks mostly use
/// 192.168/16 and 10/8, while container bridges use 172.16/12.
fn select_lan_address(addresses: Vec<IpAddr>) -> Option<Ipv4Addr> {
    let usable = addresses.into_iter().filter_map(|ip| match ip {
        IpAddr::V4(ip) if !ip.is_loopback() && !ip.is_link_local() => Some(ip),
        _ => None,
    });
    usable.min_by_key(|ip| (!ip.is_private(), ip.octets()[0] != 192, ip.octets()[0] != 10))
}
