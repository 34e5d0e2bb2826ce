//! Rewrites the variable syntaxes of shells and other programs as `${NAME}`, so that none is sent literally.

/// Prefixes that mark a name in braces as an environment variable, as in `${env:NAME}`.
const ENVIRONMENT_PREFIXES: [&str; 6] = ["env:", "env.", "localenv:", "process.env.", "secrets.", "secret:"];

/// Symbols that are common in passwords, and that do not separate a variable from the text before it.
const PASSWORD_SYMBOLS: &str = "$!#%^*~";

/// A placeholder that has no equivalent, such as `$(command)`. Its text is omitted: it may hold a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a placeholder of the form {0} that Tenon cannot expand")]
pub struct UnsupportedPlaceholder(&'static str);

/// Returns `text` with each variable reference written as `${NAME}` or `${NAME:-default}`. `$$NAME` becomes
/// the literal `$NAME`.
pub fn normalize_placeholders(text: &str) -> Result<String, UnsupportedPlaceholder> {
    let (mut output, mut remaining) = (String::new(), text);
    while let Some(offset) = remaining.find(['$', '{', '%']) {
        output += &remaining[..offset];
        remaining = &remaining[offset..];
        let previous = text[..text.len() - remaining.len()].chars().next_back();
        let (replacement, rest) = parse_placeholder(remaining, previous)?
            .unwrap_or_else(|| (remaining[..1].into(), &remaining[1..]));
        output += &replacement;
        remaining = rest;
    }
    Ok(output + remaining)
}

/// Parses the placeholder at the start of `text`, which follows the character `previous`. Returns its
/// replacement and the remaining text.
fn parse_placeholder(
    text: &str,
    previous: Option<char>,
) -> Result<Option<(String, &str)>, UnsupportedPlaceholder> {
    let format_variable = |(name, rest)| (format!("${{{name}}}"), rest);
    if let Some((expression, rest)) = split_braces(text) {
        let has_dollar = text.starts_with('$');
        let unprefixed = strip_environment_prefix(expression);
        let (name, suffix) = split_name(unprefixed.unwrap_or(expression));
        let is_variable =
            has_dollar || unprefixed.is_some() || (text.starts_with("{{") && is_upper_case(name));
        return match is_variable && !name.is_empty() && (suffix.is_empty() || suffix.starts_with(":-")) {
            true => Ok(Some((format!("${{{name}{suffix}}}"), rest))),
            false if has_dollar => Err(UnsupportedPlaceholder("${…}")),
            false if expression.starts_with("file:") => Err(UnsupportedPlaceholder("{file:…}")),
            false => Ok(None),
        };
    }
    // Inside a word, `$` and `%` are more likely part of a password or of percent-encoding.
    if previous.is_some_and(|c| c.is_alphanumeric() || PASSWORD_SYMBOLS.contains(c)) {
        return Ok(None);
    }
    if let Some((name, rest)) = text.strip_prefix('%').map(split_name) {
        let rest = rest.strip_prefix('%').filter(|rest| !rest.starts_with(char::is_alphanumeric));
        return Ok(rest.filter(|_| is_upper_case(name)).map(|rest| format_variable((name, rest))));
    }
    let Some(text) = text.strip_prefix('$') else { return Ok(None) };
    if text.starts_with(['{', '(']) {
        return Err(UnsupportedPlaceholder(if text.starts_with('{') { "${…}" } else { "$(…)" }));
    }
    let escaped = text.strip_prefix('$');
    let unprefixed = strip_environment_prefix(text);
    let (name, rest) = split_name(escaped.or(unprefixed).unwrap_or(text));
    let is_last_word = previous == Some(' ') && rest.is_empty();
    Ok(match !name.is_empty() && (is_upper_case(name) || unprefixed.is_some() || is_last_word) {
        true if escaped.is_some() => Some((format!("${name}"), rest)),
        true => Some(format_variable((name, rest))),
        false => None,
    })
}

/// Splits a leading `{…}` or `{{…}}`, with an optional `$`, into its contents and the remaining text.
fn split_braces(text: &str) -> Option<(&str, &str)> {
    let has_dollar = text.starts_with('$');
    let text = text[usize::from(has_dollar)..].strip_prefix('{')?;
    let (text, closing) = text.strip_prefix('{').map_or((text, "}"), |text| (text, "}}"));
    // Stop at a nested placeholder. The default value of a `${…}` may contain a plain `{`.
    let (length, _) = text
        .match_indices(['{', '}'])
        .find(|&(offset, brace)| brace == "}" || !has_dollar || text[..offset].ends_with('$'))?;
    let (expression, rest) = (&text[..length], text[length..].strip_prefix(closing)?);
    Some((if expression.contains(":-") { expression.trim_start() } else { expression.trim() }, rest))
}

fn strip_environment_prefix(text: &str) -> Option<&str> {
    ENVIRONMENT_PREFIXES.iter().find_map(|prefix| {
        let (start, rest) = text.split_at_checked(prefix.len())?;
        // `${ENV:-default}` refers to a variable named `ENV`.
        (start.eq_ignore_ascii_case(prefix) && !rest.starts_with('-')).then_some(rest)
    })
}

/// Splits `text` after the variable name at its start. The name is empty if there is none.
fn split_name(text: &str) -> (&str, &str) {
    let length = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    text.split_at(if text.starts_with(|c: char| c.is_ascii_digit()) { 0 } else { length })
}

fn is_upper_case(name: &str) -> bool {
    name.len() > 1 && !name.contains(|c: char| c.is_ascii_lowercase())
}

/// Returns `true` if the program argument `argument`, which follows `previous`, may be source code for a shell
/// or an interpreter. Such a program expands placeholders itself.
pub(crate) fn is_possible_script(argument: &str, previous: &str) -> bool {
    let is_command_flag = previous.starts_with('-') && !previous.starts_with("--") && previous.ends_with('c');
    let is_header = argument.split_once(": ").is_some_and(|(name, value)| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') && value.split(' ').count() <= 2
    });
    is_command_flag || (argument.contains([' ', '\n', '`', ';']) && !is_header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_variable_syntaxes_are_normalized() {
        let spellings = [
            "${TOK}",
            "${env:TOK}",
            "{env:TOK}",
            "$TOK",
            "$env:TOK",
            "$Env:TOK",
            "%TOK%",
            "{{TOK}}",
            "${ TOK }",
            "${{ secrets.TOK }}",
            "{{ env.TOK }}",
            "${localEnv:TOK}",
            "${process.env.TOK}",
        ];
        for spelling in spellings {
            assert_eq!(
                normalize_placeholders(&format!("é {spelling}/x")).unwrap(),
                "é ${TOK}/x",
                "{spelling}"
            );
        }
        assert_eq!(normalize_placeholders("Bearer $token").unwrap(), "Bearer ${token}");
        assert_eq!(normalize_placeholders(r#"{"key": "$TOK"}"#).unwrap(), r#"{"key": "${TOK}"}"#);
        assert_eq!(normalize_placeholders("$$TOK").unwrap(), "$TOK");
    }

    #[test]
    fn literal_text_and_defaults_are_unchanged() {
        let texts = [
            "pa$SWORD",
            "pa$$WORD",
            "ab#$$X1",
            "p!$QZ",
            "$2b$10$ABC",
            "?$filter=1",
            "/%C3%A9%E2%82%AC",
            "100%",
            "{LEVEL} {{name}}",
            "$",
            r#"{"a":{"b":1}}"#,
            "${ENV:-dev}",
            "${A:-$B }",
            "${A:-{}}",
            "^a$",
        ];
        for text in texts {
            assert_eq!(normalize_placeholders(text).unwrap(), text);
        }
    }

    #[test]
    fn placeholders_without_an_equivalent_are_errors() {
        for text in
            ["$(cat key)", "${TOK:?}", "${TOK-x}", "${input:key}", "{file:key}", "${A:-${B}}", "${TOK"]
        {
            assert!(normalize_placeholders(&format!("Bearer {text}")).is_err(), "{text}");
        }
    }

    #[test]
    fn scripts_are_distinguished_from_other_arguments() {
        assert!(is_possible_script("$SERVER", "-lc") && is_possible_script("cd $DIR && serve", "host"));
        assert!(
            !is_possible_script("KEY=$TOK", "-e") && !is_possible_script("X-Key: Bearer $TOK", "--header")
        );
    }
}
