//! Fuzzes the conversion of JSON Schemas to TypeScript signatures.

use oxc::{allocator::Allocator, parser::Parser, span::SourceType};
use tenon_script::render_signature;

pub fn check_input(json: &[u8]) {
    let Ok(schema) = serde_json::from_slice(json) else { return };
    let signature = render_signature("f", &schema, Some(&schema));
    assert!(signature.len() <= 2 * 12_000 + "f(args: ): Promise<>".len(), "{} bytes", signature.len());
    assert!(!signature.contains(['\n', '\r']), "{signature}");

    let (allocator, code) = (Allocator::default(), format!("declare function {signature};"));
    let parsed = Parser::new(&allocator, &code, SourceType::ts()).parse();
    assert!(!parsed.diagnostics.has_errors() && parsed.program.body.len() == 1, "{code}");
}
