//! Heuristics that infer from the name of an environment variable, header or field whether it holds a secret.

const SECRET_KEYWORDS: &[&str] =
    &["KEY", "TOKEN", "SECRET", "PASS", "PWD", "CREDENTIAL", "AUTH", "COOKIE", "SALT", "DSN", "SIGNATURE"];
/// Suffixes that occur only in the names of credentials.
#[rustfmt::skip]
const SECRET_SUFFIXES: &[&str] = &[
    "_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "_PASS", "_PWD", "_PAT", "_AUTH", "_DSN",
    "CREDENTIALS",
];

/// Loose match, for sources in which most values are private, such as a `.env` file or a server's headers.
pub fn is_possible_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    SECRET_KEYWORDS.iter().any(|keyword| name.contains(keyword))
}

/// Strict match, for sources with many non-secret names, such as `PWD` and `GIT_AUTHOR_NAME` in the
/// environment.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    SECRET_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) || name.contains("SECRET_KEY")
}
