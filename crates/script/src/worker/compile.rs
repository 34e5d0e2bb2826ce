//! Compiles a model's TypeScript to one JavaScript function, and maps stack traces back to source lines.

use std::path::Path;

use oxc::{
    allocator::{Allocator, TakeIn},
    ast::{
        ast::{ExportDefaultDeclarationKind, Expression, FunctionType, NumericLiteral, Program, Statement},
        builder::AstBuilder,
    },
    ast_visit::Visit,
    codegen::{Codegen, CodegenOptions, CommentOptions},
    diagnostics::Diagnostics,
    parser::{ParseOptions, Parser},
    semantic::SemanticBuilder,
    span::{GetSpan, SourceType},
    transformer::{TransformOptions, Transformer},
};
use tenon_protocol::round_trips_as_double;

/// The script's name in stack traces.
pub const SCRIPT_FILE_NAME: &str = "script.ts";
pub const NO_MODULES_MESSAGE: &str = "Scripts have no modules. `tools` and `builtin` are already defined: \
    use builtin.read, builtin.write and builtin.shell for files and commands.";
/// JavaScript's line terminators, apart from the sequence `\r\n`.
const LINE_TERMINATORS: [char; 4] = ['\n', '\r', '\u{2028}', '\u{2029}'];
const MAX_QUOTE_BYTES: usize = 200;
const ROUNDED_LITERAL_MESSAGE: &str = "A number literal would be rounded to a double. Use a BigInt (123n) for an \
    integer, JSON.rawJSON(\"1.23\") to pass a decimal to a tool unchanged, or Number(\"1.23\") to round it.";

#[derive(Debug, thiserror::Error)]
#[error("SyntaxError: {message}\n  at {location}")]
pub struct SyntaxError {
    message: String,
    /// The number and text of the source line.
    location: String,
}

pub struct CompiledScript {
    /// An expression whose value is an async function.
    pub code: String,
    /// Sorted entries of ((line, column) in `code`, line in the source). All values are 0-based.
    source_map: Vec<((u32, u32), u32)>,
}

impl CompiledScript {
    /// Returns the 0-based source line of the innermost script frame in `stack`.
    pub fn find_source_line(&self, stack: &str) -> Option<usize> {
        stack.lines().find_map(|frame| {
            let (line, column) =
                frame.split_once(SCRIPT_FILE_NAME)?.1.trim_matches([':', ')']).split_once(':')?;
            // Stack frames are 1-based, and the wrapper function's header occupies the first line.
            let position =
                (line.parse::<u32>().ok()?.saturating_sub(2), column.parse::<u32>().ok()?.max(1) - 1);
            let next_index = self.source_map.partition_point(|(start, _)| *start <= position);
            let mut nearest = self.source_map[next_index.saturating_sub(1)..].iter().take(2);
            nearest.find(|((line, _), _)| *line == position.0).map(|(_, source_line)| *source_line as usize)
        })
    }
}

pub fn compile_script(source: &str) -> Result<CompiledScript, SyntaxError> {
    let (start, text) = strip_code_fence(source);
    let count_lines_before = |offset: u32| {
        let before = &source[..source.floor_char_boundary(start + offset as usize)];
        before.replace("\r\n", "\n").matches(LINE_TERMINATORS).count()
    };
    let syntax_error = |message: &str, offset| SyntaxError {
        message: message.into(),
        location: format_source_line(source, count_lines_before(offset)),
    };
    let check_diagnostics = |diagnostics: Diagnostics| match diagnostics.errors().next() {
        None => Ok(()),
        Some(error) => {
            let offset = error.labels.iter().map(|label| label.offset()).max().unwrap_or(0);
            let help = error.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
            Err(syntax_error(&format!("{}{help}", error.message), offset))
        }
    };

    let allocator = Allocator::default();
    let options = ParseOptions {
        allow_return_outside_function: true,
        preserve_parens: false,
        ..ParseOptions::default()
    };
    let parsed =
        Parser::new(&allocator, text, SourceType::ts().with_module(true)).with_options(options).parse();
    check_diagnostics(parsed.diagnostics)?;
    let mut program = parsed.program;
    let mut finder = RoundedLiteralFinder { source: text, first_offset: None };
    finder.visit_program(&program);
    if let Some(offset) = finder.first_offset {
        return Err(syntax_error(ROUNDED_LITERAL_MESSAGE, offset));
    }
    let analyzed = SemanticBuilder::new().with_enum_eval(true).build(&program);
    check_diagnostics(analyzed.diagnostics)?;
    let scoping = analyzed.semantic.into_scoping();
    let transformer = Transformer::new(&allocator, Path::new(SCRIPT_FILE_NAME), &TransformOptions::default());
    check_diagnostics(transformer.build_with_scoping(scoping, &mut program).diagnostics)?;
    make_function_body(&allocator, &mut program)
        .map_err(|offset| syntax_error(NO_MODULES_MESSAGE, offset))?;

    let options = CodegenOptions {
        source_map_path: Some(SCRIPT_FILE_NAME.into()),
        comments: CommentOptions::disabled(),
        ..CodegenOptions::default()
    };
    let generated = Codegen::new().with_options(options).build(&program);
    let first_line = count_lines_before(0) as u32;
    let source_map = (generated.map.iter().flat_map(|map| map.get_tokens()))
        .map(|token| ((token.get_dst_line(), token.get_dst_col()), first_line + token.get_src_line()))
        .collect();
    Ok(CompiledScript { code: format!("(async function () {{\n{}}})", generated.code), source_map })
}

/// Finds the first number literal whose value would differ from its text when it is passed to a tool.
struct RoundedLiteralFinder<'a> {
    source: &'a str,
    first_offset: Option<u32>,
}

impl<'a> Visit<'a> for RoundedLiteralFinder<'_> {
    fn visit_numeric_literal(&mut self, literal: &NumericLiteral<'a>) {
        let text = literal.span.source_text(self.source).replace('_', "");
        let has_radix_prefix = text.contains(['x', 'X', 'o', 'O', 'b', 'B']);
        let is_exact =
            if has_radix_prefix { literal.value < 2_f64.powi(53) } else { round_trips_as_double(&text) };
        if !is_exact {
            self.first_offset.get_or_insert(literal.span.start);
        }
    }
}

/// Returns the offset and text of the code inside a Markdown fence, or all of `source` if there is no fence.
fn strip_code_fence(source: &str) -> (usize, &str) {
    let parse_fence = || {
        let (opening, rest) = source.trim_start().split_once('\n')?;
        let code = rest.trim_end().strip_suffix("```").filter(|_| opening.starts_with("```"))?;
        let extra_backticks = opening.bytes().take_while(|&byte| byte == b'`').count() - 3;
        Some((source.len() - rest.len(), code.strip_suffix(&opening[..extra_backticks])?))
    };
    parse_fence().unwrap_or((0, source))
}

/// Rewrites `program` as a function body: removes module-only syntax and makes the last expression a
/// `return` statement. Fails with the offset of an unsupported import or export.
fn make_function_body<'a>(allocator: &'a Allocator, program: &mut Program<'a>) -> Result<(), u32> {
    let builder = AstBuilder::from_program(allocator, program);
    program.hashbang = None;
    // A lone string is parsed as a directive, like "use strict".
    if program.body.is_empty()
        && let Some(directive) = program.directives.pop()
    {
        let text = Expression::StringLiteral(oxc::allocator::Box::new_in(directive.expression, &builder));
        program.body.push(Statement::new_expression_statement(directive.span, text, &builder));
    }
    for statement in program.body.take_in(&builder) {
        match statement {
            Statement::ExportDeclaration(export) => program.body.push(export.unbox().declaration.into()),
            Statement::ExportDefaultDeclaration(export) => {
                let span = export.span;
                let value = match export.unbox().declaration {
                    ExportDefaultDeclarationKind::FunctionDeclaration(mut function) => {
                        function.r#type = FunctionType::FunctionExpression;
                        Expression::FunctionExpression(function)
                    }
                    other if other.is_expression() => other.into_expression(),
                    _ => return Err(span.start),
                };
                program.body.push(Statement::new_expression_statement(span, value, &builder));
            }
            Statement::ExportNamedDeclaration(_) | Statement::EmptyStatement(_) => {}
            _ if statement.is_module_declaration() => return Err(statement.span().start),
            _ => program.body.push(statement),
        }
    }
    // Functions are hoisted, so those at the end do not hide the expression before them.
    let last = program.body.iter_mut().rfind(|last| !matches!(last, Statement::FunctionDeclaration(_)));
    if let Some(last) = last
        && let Statement::ExpressionStatement(statement) = last
        && is_implicit_return(&statement.expression)
    {
        let span = statement.span;
        let mut value = statement.expression.take_in(&builder);
        if value.is_function() {
            value = Expression::new_call_expression(span, value, None, [], false, &builder);
        }
        *last = Statement::new_return_statement(span, Some(value), &builder);
    }
    Ok(())
}

/// Returns `true` if a trailing `expression` should be the script's return value. Assignments are excluded,
/// and so are timer calls: the ID is not useful output, and returning a value would drop the timer.
fn is_implicit_return(expression: &Expression) -> bool {
    match expression {
        Expression::AssignmentExpression(_) => false,
        Expression::CallExpression(call) => !matches!(call.callee_name(), Some("setTimeout" | "setInterval")),
        _ => true,
    }
}

/// Formats the 0-based `line` of `source` as `line N: text`, truncated to `MAX_QUOTE_BYTES`.
pub fn format_source_line(source: &str, line: usize) -> String {
    let source = source.replace("\r\n", "\n");
    let text = source.split(LINE_TERMINATORS).nth(line).unwrap_or_default().trim();
    let quote = &text[..text.floor_char_boundary(MAX_QUOTE_BYTES)];
    let ellipsis = if quote.len() < text.len() { "…" } else { "" };
    format!("line {}: {quote}{ellipsis}", line + 1)
}
