//! Syntax highlighting. The grammars are loaded when the first code block is rendered.

use std::{cell::RefCell, collections::VecDeque, sync::LazyLock};

use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxSet},
};

use crate::text::{ColorRole, Line, Style};

/// Highlighting stops at a line longer than this, or after [`MAX_CODE_BYTES`], because grammars can be slow.
const MAX_LINE_BYTES: usize = 500;
const MAX_CODE_BYTES: usize = 64 << 10;
/// The number of cached code blocks, which is enough for one screen.
const CACHE_CAPACITY: usize = 16;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
/// Maps scope prefixes to color roles. The first matching prefix wins.
static SCOPE_ROLES: LazyLock<[(Scope, ColorRole); 17]> = LazyLock::new(|| {
    [
        ("comment", ColorRole::Muted),
        ("string", ColorRole::Success),
        ("constant", ColorRole::Warning),
        ("keyword.operator", ColorRole::Plain),
        ("keyword", ColorRole::Keyword),
        ("storage", ColorRole::Keyword),
        ("entity.name.function", ColorRole::Function),
        ("support.function", ColorRole::Function),
        ("support.macro", ColorRole::Function),
        ("variable.function", ColorRole::Function),
        ("entity", ColorRole::Accent),
        ("support", ColorRole::Accent),
        ("markup.heading", ColorRole::Accent),
        ("markup.inserted", ColorRole::Success),
        ("markup.deleted", ColorRole::Error),
        ("meta.diff", ColorRole::Muted),
        ("meta.interpolation", ColorRole::Plain),
    ]
    .map(|(scope, role)| (Scope::new(scope).expect("a valid scope"), role))
});

/// Highlights one block of code, line by line.
#[derive(Clone)]
pub struct Highlighter {
    parser: Option<ParseState>,
    scopes: ScopeStack,
    byte_count: usize,
}

impl Highlighter {
    /// `language` is a language name or a file extension. Code in an unknown language is not highlighted.
    pub fn new(language: &str) -> Self {
        let syntax = match language {
            "" => None,
            "shell" | "console" => SYNTAXES.find_syntax_by_token("bash"),
            _ => SYNTAXES.find_syntax_by_token(language),
        };
        Self { parser: syntax.map(ParseState::new), scopes: ScopeStack::new(), byte_count: 0 }
    }

    pub fn highlight_line(&mut self, text: &str) -> Line {
        self.byte_count += text.len();
        self.try_highlight_line(text).unwrap_or_else(|| {
            self.parser = None;
            Line::new(text, Style::PLAIN)
        })
    }

    fn try_highlight_line(&mut self, text: &str) -> Option<Line> {
        let parser = self
            .parser
            .as_mut()
            .filter(|_| text.len() <= MAX_LINE_BYTES && self.byte_count <= MAX_CODE_BYTES)?;
        let (text, mut line) = (format!("{text}\n"), Line::default());
        let changes = parser.parse_line(&text, &SYNTAXES).ok()?;
        for (part, change) in ScopeRegionIterator::new(&changes, &text) {
            self.scopes.apply(change).ok()?;
            if !part.is_empty() {
                let find_role =
                    |scope: &Scope| SCOPE_ROLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
                let role = self.scopes.as_slice().iter().rev().find_map(find_role);
                line.push(
                    part.trim_end_matches('\n'),
                    Style::from_role(role.map_or(ColorRole::Plain, |(_, role)| *role)),
                );
            }
        }
        Some(line)
    }
}

/// A cache entry with the complete lines of a recently highlighted block.
struct CachedBlock {
    language: String,
    code: String,
    lines: Vec<Line>,
    highlighter: Highlighter,
}

/// Highlights a block of `code`. Results are cached by prefix, so for a block that is streaming or is laid
/// out again, only new lines are parsed.
pub fn highlight_code(language: &str, code: &str) -> Vec<Line> {
    thread_local!(static CACHE: RefCell<VecDeque<CachedBlock>> = const { RefCell::new(VecDeque::new()) });
    let (complete_lines, partial_line) = code.split_at(code.rfind('\n').map_or(0, |index| index + 1));
    let mut cache = CACHE.take();
    let is_prefix =
        |block: &CachedBlock| block.language == language && complete_lines.starts_with(&block.code);
    let best_index = (0..cache.len())
        .filter(|&index| is_prefix(&cache[index]))
        .max_by_key(|&index| cache[index].code.len());
    let mut block = best_index.and_then(|index| cache.remove(index)).unwrap_or_else(|| CachedBlock {
        language: language.into(),
        code: String::new(),
        lines: Vec::new(),
        highlighter: Highlighter::new(language),
    });
    let new_code = &complete_lines[block.code.len()..];
    block.lines.extend(new_code.lines().map(|line| block.highlighter.highlight_line(line)));
    block.code.push_str(new_code);
    let mut lines = block.lines.clone();
    lines.extend((!partial_line.is_empty()).then(|| block.highlighter.clone().highlight_line(partial_line)));
    cache.push_front(block);
    cache.truncate(CACHE_CAPACITY);
    CACHE.set(cache);
    lines
}
