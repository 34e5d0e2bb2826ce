//! Computes the effect of a built-in tool call from its declaration, for the permission check and for hooks.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tenon_config::Paths;
use tenon_net::address::is_metadata;
use tenon_policy::Effect;
use tenon_tools::{DeclaredEffect, EffectKind, GlobArguments, ToolDeclaration, ToolId, find_tool};
use url::{Host, Url};

use super::error::UrlError;

/// Returns the effect of calling `tool` with `input`, which must match the tool's argument struct.
pub fn compute_effect(tool: &ToolDeclaration, input: &Value, paths: &Paths) -> Result<Effect, UrlError> {
    let Some(DeclaredEffect { kind, argument }) = tool.effect else { return Ok(Effect::None) };
    // A glob pattern can start with directories, which move the search away from `path`.
    if tool.id == ToolId::Glob
        && let Ok(arguments) = GlobArguments::deserialize(input)
    {
        return Ok(Effect::Read(split_pattern(&arguments, paths).0));
    }
    // An omitted path resolves to the working directory.
    let value = input[argument].as_str().unwrap_or_default();
    Ok(match kind {
        EffectKind::Read => Effect::Read(paths.resolve(value)),
        EffectKind::Edit => Effect::Edit(paths.resolve(value)),
        EffectKind::Shell => Effect::Shell(value.into()),
        EffectKind::Fetch => Effect::Fetch(parse_url(value)?),
    })
}

/// Like [`compute_effect`], but returns `Effect::None` if `tool` is not built in or its URL is invalid.
pub fn get_builtin_effect(tool: &str, input: &Value, paths: &Paths) -> Effect {
    find_tool(tool).and_then(|tool| compute_effect(tool, input, paths).ok()).unwrap_or(Effect::None)
}

/// Returns the directory that contains all matches, and the pattern relative to it.
pub fn split_pattern(arguments: &GlobArguments, paths: &Paths) -> (PathBuf, String) {
    // Brackets are common in web route file names, so an existing file takes precedence over a character
    // class.
    let literal_path = paths.resolve(Path::new(&arguments.path).join(&arguments.pattern));
    if let Some((directory, name)) = literal_path
        .parent()
        .zip(literal_path.file_name())
        .filter(|_| arguments.pattern.contains('[') && literal_path.is_file())
    {
        return (directory.into(), format!("./{}", globset::escape(&name.to_string_lossy())));
    }
    let literal_prefix = arguments.pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    match literal_prefix.rfind('/') {
        Some(slash) => {
            let (directory, rest) = arguments.pattern.split_at(slash + 1);
            (paths.resolve(Path::new(&arguments.path).join(directory)), format!("./{rest}"))
        }
        None => (paths.resolve(&arguments.path), arguments.pattern.clone()),
    }
}

/// Parses a URL that `fetch` may request: HTTP or HTTPS, and not the address of a metadata service.
pub fn parse_url(text: &str) -> Result<Url, UrlError> {
    let url = Url::parse(text)?;
    match url.host() {
        _ if !["http", "https"].contains(&url.scheme()) => Err(UrlError::UnsupportedScheme),
        Some(Host::Ipv4(ip)) if is_metadata(ip.into()) => Err(UrlError::MetadataAddress),
        Some(Host::Ipv6(ip)) if is_metadata(ip.into()) => Err(UrlError::MetadataAddress),
        _ => Ok(url),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn metadata_addresses_and_other_schemes_are_refused() {
        let is_accepted = |url: &str| super::parse_url(url).is_ok();
        for url in
            ["http://169.254.169.254/", "http://2852039166/", "http://[fd00:ec2::254]/", "file:///etc/passwd"]
        {
            assert!(!is_accepted(url), "{url}");
        }
        assert!(is_accepted("https://example.com/") && is_accepted("http://127.0.0.1:3000/"));
    }
}
