//! The reasons why a command line cannot be analyzed.

/// Each message is a clause that completes "the command cannot be parsed: …".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("it is longer than 1 MiB")]
    TooLong,
    #[error("it has more than 20,000 words")]
    TooManyWords,
    #[error("it is nested too deeply")]
    NestingTooDeep,
    #[error("its expansion is too large")]
    ExpansionTooLarge,
    #[error("it contains a control character")]
    ControlCharacter,
    #[error("its syntax is invalid or not supported")]
    InvalidSyntax,
    #[error("a word is missing")]
    MissingWord,
    #[error("a quote or bracket is not closed")]
    UnclosedDelimiter,
    #[error("it contains an unsupported $-expansion")]
    UnsupportedExpansion,
    #[error("its arithmetic is not supported")]
    UnsupportedArithmetic,
    #[error("its brace expansion is not supported")]
    UnsupportedBraceExpansion,
    #[error("an escape in $'…' is not supported")]
    UnsupportedEscape,
    #[error("a `((` is not arithmetic; write `( (` for two subshells")]
    AmbiguousDoubleParenthesis,
    #[error("a \\\" appears inside quoted backticks")]
    EscapedQuoteInBackticks,
    #[error("assignment to an array element is not supported")]
    ArrayElementAssignment,
    #[error("an array's element has an index")]
    IndexedArrayElement,
    #[error("it contains a nested array")]
    NestedArray,
    #[error("a `{{name}}>` redirect assigns to a variable")]
    NamedDescriptorRedirect,
    #[error("a `[[` spans lines")]
    MultilineTest,
    #[error("a word spans lines between `<<` and its here-document")]
    MultilineWordBeforeHereDocument,
    #[error("a here-document is not on standard input")]
    HereDocumentNotOnStdin,
    #[error("a here-document does not end on a line of its own")]
    UnterminatedHereDocument,
}
