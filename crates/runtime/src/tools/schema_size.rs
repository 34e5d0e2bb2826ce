//! Checks that a server's schema is cheap to validate against. With `$ref`, a few lines can expand to
//! billions of branches, and the validator cannot be canceled.

use serde_json::Value;

const MAX_VALUES: usize = 100_000;
const MAX_DEPTH: usize = 128;

pub fn is_within_limits(schema: &Value) -> bool {
    SchemaWalker { root: schema, remaining_values: MAX_VALUES, ancestors: Vec::new() }.visit_value(schema)
}

/// Traverses a schema with its non-recursive references expanded. Visits return `false` if a limit is
/// exceeded.
struct SchemaWalker<'a> {
    root: &'a Value,
    remaining_values: usize,
    ancestors: Vec<&'a Value>,
}

impl<'a> SchemaWalker<'a> {
    fn visit_value(&mut self, value: &'a Value) -> bool {
        if self.remaining_values == 0 || self.ancestors.len() == MAX_DEPTH {
            return false;
        }
        self.remaining_values -= 1;
        self.ancestors.push(value);
        let is_within_limits = match value {
            Value::Array(items) => items.iter().all(|item| self.visit_value(item)),
            Value::Object(entries) => entries.iter().all(|(key, inner)| match (key.as_str(), inner) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                    self.visit_reference(reference)
                }
                _ => self.visit_value(inner),
            }),
            _ => true,
        };
        self.ancestors.pop();
        is_within_limits
    }

    /// Returns `false` for a reference that is not a local JSON pointer, because its size cannot be measured.
    fn visit_reference(&mut self, reference: &str) -> bool {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        target.is_some_and(|target| {
            self.ancestors.iter().any(|ancestor| std::ptr::eq(*ancestor, target)) || self.visit_value(target)
        })
    }
}
