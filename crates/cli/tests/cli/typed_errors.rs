//! Checks that errors have types of their own, so that callers never have to match on message text.

use syn::{
    GenericArgument, PathArguments, PathSegment, Type,
    visit::{self, Visit},
};

use crate::source_files::{Modules, format_module, load_crates, parse_modules};

/// The crates that only tests use.
const TEST_CRATES: [&str; 2] = ["mock-model", "test-support"];

/// The number of `Result<_, String>` types visited.
struct StringErrorCount(usize);

impl Visit<'_> for StringErrorCount {
    fn visit_path_segment(&mut self, segment: &PathSegment) {
        if segment.ident == "Result"
            && let PathArguments::AngleBracketed(arguments) = &segment.arguments
            && let Some(GenericArgument::Type(Type::Path(error))) = arguments.args.iter().nth(1)
            && error.path.segments.last().is_some_and(|segment| segment.ident == "String")
        {
            self.0 += 1;
        }
        visit::visit_path_segment(self, segment);
    }
}

/// Returns each module that uses `Result<_, String>`, with the number of uses.
fn find_string_errors(modules: &Modules) -> Vec<String> {
    let counts = modules.iter().filter_map(|(module, file)| {
        let mut count = StringErrorCount(0);
        count.visit_file(file);
        (count.0 > 0).then(|| format!("{} ({})", format_module(module), count.0))
    });
    counts.collect()
}

#[test]
fn no_result_has_string_as_its_error_type() {
    let mut locations = Vec::new();
    for (name, modules) in load_crates().iter().filter(|(name, _)| !TEST_CRATES.contains(&name.as_str())) {
        locations.extend(find_string_errors(modules).iter().map(|module| format!("{name}: {module}")));
    }
    assert!(
        locations.is_empty(),
        "replace `Result<_, String>` with an error type in:\n{}",
        locations.join("\n")
    );
}

#[test]
fn string_errors_are_found_outside_tests_only() {
    let modules = parse_modules([
        (
            "lib.rs",
            "#[cfg(test)] mod tests; fn read() -> Result<String, Error> {} type Text = Result<String>;",
        ),
        ("a.rs", "fn parse() -> Option<Result<(A, B), String>> { items.collect::<Result<_, String>>() }"),
        ("tests.rs", "fn check() -> Result<(), String> {}"),
    ]);
    assert_eq!(find_string_errors(&modules), ["a (2)"]);
}
