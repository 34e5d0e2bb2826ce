//! Parses and matches `fetch(HOST)` rules.

use url::{Host, Url};

use super::RuleError;

#[derive(Debug, Clone)]
pub struct HostPattern {
    /// Normalized as in a URL: lowercase, Punycode, and IP addresses in canonical form.
    host: String,
    /// `true` for `*.host`, which matches every subdomain of `host` but not `host` itself.
    matches_subdomains: bool,
    port: Option<u16>,
}

impl HostPattern {
    pub(super) fn parse(text: &str) -> Result<Self, RuleError> {
        let invalid_host_error = || {
            let fix =
                "write a host alone, as in fetch(docs.rs), fetch(*.example.com) or fetch(localhost:3000)";
            RuleError::new(format!("{text:?} is not a host"), fix)
        };
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| invalid_host_error())?)),
            None => (text, None),
        };
        let parent_domain = name.strip_prefix("*.");
        let host = Host::parse(parent_domain.unwrap_or(name)).map_err(|_| invalid_host_error())?.to_string();
        if host.contains(['*', ',']) {
            return Err(invalid_host_error());
        }
        Ok(Self {
            host: host.trim_end_matches('.').into(),
            matches_subdomains: parent_domain.is_some(),
            port,
        })
    }

    pub fn matches(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let prefix = host.strip_suffix(&self.host);
        prefix.is_some_and(
            |prefix| if self.matches_subdomains { prefix.ends_with('.') } else { prefix.is_empty() },
        ) && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}
