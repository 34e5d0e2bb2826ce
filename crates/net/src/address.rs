//! Pure functions that classify network addresses.

use std::net::IpAddr;

use url::{Host, Url};

/// Returns `true` if the host of `url` is `localhost` or a loopback IP address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.to_canonical().is_loopback(),
        None => false,
    }
}

/// Returns `true` if `ip` is link-local or a cloud metadata address, which serves instance credentials.
pub fn is_metadata(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local() || ip.octets() == [100, 100, 100, 200],
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.segments()[..2] == [0xfd00, 0xec2],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_recognized_in_every_notation() {
        let check = |url: &str| is_loopback(&url.parse().unwrap());
        for url in ["http://LOCALHOST:1", "http://127.1", "http://[::1]", "http://[::ffff:127.0.0.1]"] {
            assert!(check(url), "{url}");
        }
        for url in ["http://localhost.example", "http://127.0.0.1.example", "http://localhost@example.com"] {
            assert!(!check(url), "{url}");
        }
    }

    #[test]
    fn metadata_addresses_are_recognized() {
        let check = |ip: &str| is_metadata(ip.parse().unwrap());
        for ip in ["169.254.169.254", "::ffff:169.254.169.254", "fd00:ec2::254", "fe80::1", "100.100.100.200"]
        {
            assert!(check(ip), "{ip}");
        }
        for ip in ["127.0.0.1", "10.0.0.1", "93.184.216.34", "fd12::1"] {
            assert!(!check(ip), "{ip}");
        }
    }
}
