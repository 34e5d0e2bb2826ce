//! Fuzzes `${VAR}` and `${VAR:-default}` expansion against a reference implementation that uses a regex.

use regex::{Captures, regex};
use tenon_config::Template;

/// Returns `None` for names that start with `U`. Other values are non-empty and look like a variable
/// reference, which exposes double expansion.
fn lookup_variable(name: &str) -> Option<String> {
    (!name.starts_with('U')).then(|| format!("${{{name}_}}"))
}

pub fn check_input(text: &str) {
    let variable = regex!(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-((?:[^}$]|\$+[^{}$])*\$*))?\}");
    let (mut names, mut unset) = (Vec::new(), None);
    let expected = variable.replace_all(text, |captures: &Captures| {
        names.push(captures[1].to_owned());
        lookup_variable(&captures[1]).or_else(|| Some(captures.get(2)?.as_str().into())).unwrap_or_else(
            || {
                unset.get_or_insert(captures[1].to_owned());
                String::new()
            },
        )
    });
    let template = Template::from(text);
    assert_eq!(
        template.expand_with(lookup_variable).map_err(|error| error.0),
        unset.map_or(Ok(expected.into()), Err)
    );
    assert_eq!(Vec::from_iter(template.variables()), names);
    assert_eq!(template.expand_partially(|_| None), template);
    assert_eq!(Template::from_literal(text).expand_with(lookup_variable).as_deref(), Ok(text));
}
