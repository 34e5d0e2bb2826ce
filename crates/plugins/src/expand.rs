//! Expands the body of a command or skill, with the user's arguments, into a prompt.

use regex::{Captures, regex};
use tenon_config::Template;
use tenon_protocol::Diagnostic;

use crate::{Entry, EntryKind, origin::Format};

/// Limit on the length of the arguments multiplied by the number of possible placeholders.
const MAX_SUBSTITUTED_BYTES: usize = 64 << 20;

/// A part of an expanded prompt. `Shell` and `Mention` parts originate in the file, never in the arguments.
#[derive(Debug, PartialEq, Eq)]
pub enum PromptPart {
    Text(String),
    /// A shell command, to be replaced by its output.
    Shell(String),
    /// The path of a file to attach, if it exists.
    Mention(String),
}

impl Entry {
    /// Expands the body with `arguments`, the text that followed the entry's name.
    pub fn expand_prompt(&self, arguments: &str, session_id: &str) -> Result<Vec<PromptPart>, Diagnostic> {
        let is_claude = self.origin.format == Format::Claude;
        let mut body = self.load_body()?.replace("\r\n", "\n");
        if self.kind == EntryKind::Command && body.is_empty() {
            return Err(self
                .source
                .to_diagnostic("this command is empty", "write its prompt below the front matter"));
        }
        if body.matches('$').count().saturating_mul(arguments.len()) > MAX_SUBSTITUTED_BYTES {
            let message = "with these arguments, the prompt would exceed the limit of 64 MiB";
            return Err(self.source.to_diagnostic(message, "put them in a file, and give its name"));
        }
        if is_claude || self.kind != EntryKind::Command {
            let lookup = |name: &str| match name {
                "CLAUDE_SKILL_DIR" => Some(self.directory().display().to_string()),
                "CLAUDE_SESSION_ID" => Some(session_id.into()),
                _ => self.origin.get_variable(name).map(Into::into),
            };
            body = Template::from(body).expand_partially(lookup).to_string();
        }
        if is_claude && self.kind != EntryKind::Agent {
            return Ok(expand_claude_body(&body, &mut Arguments::new(arguments, &self.argument_names)));
        }
        let is_appended = !arguments.is_empty() && !body.contains("$ARGUMENTS");
        Ok(vec![PromptPart::Text(if is_appended {
            format!("{body}\n\n{arguments}")
        } else {
            body.replace("$ARGUMENTS", arguments)
        })])
    }
}

fn expand_claude_body(body: &str, arguments: &mut Arguments) -> Vec<PromptPart> {
    let (mut parts, mut mentions, mut offset) = (Vec::new(), Vec::new(), 0);
    let mut expand_text = |text: &str, arguments: &mut Arguments| {
        for mention in regex!(r#"(?:^|[\s(])@(\S*[^\s.,;:!?)"'`])"#).captures_iter(text) {
            mentions.push(PromptPart::Mention(arguments.substitute_placeholders(&mention[1])));
        }
        PromptPart::Text(arguments.substitute_placeholders(text))
    };
    for captures in regex!(r"(?ms)^[ \t]*```!\s*\n(.*?)\n[ \t]*```|(?:^|\s)(!`[^`\n]+`)").captures_iter(body)
    {
        let (span, command) = match captures.get(2) {
            Some(inline) => (inline.range(), &inline.as_str()[2..inline.len() - 1]),
            None => (captures.get_match().range(), &captures[1]),
        };
        parts.push(expand_text(&body[offset..span.start], arguments));
        parts.push(PromptPart::Shell(arguments.substitute_placeholders(command)));
        offset = span.end;
    }
    parts.push(expand_text(&body[offset..], arguments));
    if !arguments.were_used && !arguments.raw.is_empty() {
        parts.push(PromptPart::Text(format!("\n\nARGUMENTS: {}", arguments.raw)));
    }
    parts.extend(mentions);
    parts
}

struct Arguments<'a> {
    raw: &'a str,
    positional: Vec<String>,
    names: &'a [String],
    were_used: bool,
}

impl<'a> Arguments<'a> {
    fn new(raw: &'a str, names: &'a [String]) -> Self {
        // Shell splitting would treat `#12` as a comment and fail on an apostrophe, so fall back to a regex.
        let quoted = shlex::split(raw).filter(|_| !raw.contains('#'));
        let positional = quoted.unwrap_or_else(|| {
            let words = regex!(r#""([^"]*)"|(\S+)"#).captures_iter(raw);
            words.map(|word| word.extract::<1>().1[0].to_owned()).collect()
        });
        Self { raw, positional, names, were_used: false }
    }

    /// Substitutes arguments in a single pass, so that substituted text is never parsed as a placeholder.
    fn substitute_placeholders(&mut self, text: &str) -> String {
        let placeholder = regex!(r"(\\?)\$(?:ARGUMENTS\[([0-9]+)\]|([0-9]+)|([A-Za-z_][A-Za-z0-9_]*))");
        let substituted = placeholder.replace_all(text, |captures: &Captures| {
            let value = match (captures.get(2).or(captures.get(3)), captures.get(4).map(|name| name.as_str()))
            {
                (Some(index), _) => index
                    .as_str()
                    .parse()
                    .ok()
                    .and_then(|position: usize| self.positional.get(position).cloned()),
                (_, Some("ARGUMENTS")) => Some(self.raw.into()),
                (_, name) => match self.names.iter().position(|candidate| Some(candidate.as_str()) == name) {
                    Some(position) => Some(self.positional.get(position).cloned().unwrap_or_default()),
                    None => return captures[0].to_owned(),
                },
            };
            match value.filter(|_| captures[1].is_empty()) {
                Some(value) => {
                    self.were_used = true;
                    value
                }
                None => captures[0][captures[1].len()..].to_owned(),
            }
        });
        substituted.into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn arguments_are_never_interpreted_as_commands_or_mentions(arguments in r#"( !`id`| @file|\$0|\$ARGUMENTS|["'\\#é\n ])*"#) {
            let parts = expand_claude_body("Say $ARGUMENTS.", &mut Arguments::new(&arguments, &[]));
            prop_assert_eq!(parts, [PromptPart::Text(format!("Say {arguments}."))]);
        }
    }
}
