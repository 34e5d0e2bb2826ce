//! Environment variable interpolation in setting values.

use std::fmt;

use serde::Serialize;

/// Text that may contain `${VAR}` and `${VAR:-default}`. It is displayed and serialized unexpanded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Template {
    text: String,
    #[serde(skip)]
    is_literal: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the environment variable {0} is not set")]
pub struct UnsetVariable(pub String);

enum Segment<'a> {
    Text(&'a str),
    Variable { name: &'a str, default: Option<&'a str> },
}

impl Template {
    /// Creates a template in which `${...}` is not expanded.
    pub fn from_literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_literal: true }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Expands the variables for which `lookup` returns a value, and leaves the others unexpanded.
    pub fn expand_partially(&self, lookup: impl Fn(&str) -> Option<String>) -> Self {
        let expand_segment = |segment| match segment {
            Segment::Text(text) => text.to_owned(),
            Segment::Variable { name, default } => lookup(name).unwrap_or_else(|| match default {
                Some(default) => format!("${{{name}:-{default}}}"),
                None => format!("${{{name}}}"),
            }),
        };
        Self { text: self.segments().map(expand_segment).collect(), ..*self }
    }

    /// Returns the names of the variables that the template references.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.segments().filter_map(|segment| match segment {
            Segment::Variable { name, .. } => Some(name),
            Segment::Text(_) => None,
        })
    }

    /// Expands variables from the process environment.
    pub fn expand(&self) -> Result<String, UnsetVariable> {
        self.expand_with(|name| std::env::var(name).ok())
    }

    /// Expands variables with `lookup`, non-recursively. As in a shell, a default also replaces an empty value.
    pub fn expand_with(&self, lookup: impl Fn(&str) -> Option<String>) -> Result<String, UnsetVariable> {
        let expand_segment = |segment| match segment {
            Segment::Text(text) => Ok(text.to_owned()),
            Segment::Variable { name, default: None } => {
                lookup(name).ok_or_else(|| UnsetVariable(name.into()))
            }
            Segment::Variable { name, default: Some(default) } => {
                Ok(lookup(name).filter(|value| !value.is_empty()).unwrap_or_else(|| default.into()))
            }
        };
        self.segments().map(expand_segment).collect()
    }

    fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        let mut chunks = self.text.splitn(if self.is_literal { 1 } else { usize::MAX }, "${");
        let first = chunks.next().map(Segment::Text);
        first.into_iter().chain(chunks.flat_map(|chunk| match parse_variable(chunk) {
            Some((variable, rest)) => [variable, Segment::Text(rest)],
            None => [Segment::Text("${"), Segment::Text(chunk)],
        }))
    }
}

/// Parses the variable at the start of `text`, which follows a `${`. Returns it and the remaining text.
fn parse_variable(text: &str) -> Option<(Segment<'_>, &str)> {
    let (expression, rest) = text.split_once('}')?;
    let (name, default) =
        expression.split_once(":-").map_or((expression, None), |(name, text)| (name, Some(text)));
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_valid.then_some((Segment::Variable { name, default }, rest))
}

impl<T: Into<String>> From<T> for Template {
    fn from(text: T) -> Self {
        Self { text: text.into(), is_literal: false }
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn expand_text(text: &str) -> Result<String, UnsetVariable> {
        let values = [("SET", "v${SET}"), ("EMPTY", "")];
        Template::from(text).expand_with(|name| {
            values.iter().find(|(candidate, _)| *candidate == name).map(|(_, value)| (*value).into())
        })
    }

    #[test]
    fn expands_variables_and_defaults_without_recursion() {
        assert_eq!(expand_text("a${SET}b${EMPTY}${EMPTY:-c}${UNSET:-d:-e}").unwrap(), "av${SET}bcd:-e");
        assert_eq!(expand_text("$SET ${} ${1} ${SET").unwrap(), "$SET ${} ${1} ${SET");
        assert_eq!(expand_text("${SET}${UNSET}"), Err(UnsetVariable("UNSET".into())));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn expansion_preserves_text_outside_variables(tokens in prop::collection::vec(prop::sample::select(vec!["$", "{", "${", "}", "A", "é", "-", " "]), 0..16)) {
            let text = tokens.concat();
            let restored = Template::from(&text).expand_with(|name| Some(format!("${{{name}}}")));
            prop_assert_eq!(restored, Ok(text));
        }
    }
}
