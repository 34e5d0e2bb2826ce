//! Splits text into search terms.

use rust_stemmers::{Algorithm, Stemmer};

use crate::lexicon::{LEXICON, WordEmbedding};

/// Must stay sorted for binary search.
#[rustfmt::skip]
const STOP_WORDS: &[&str] = &[
    "a", "about", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been", "but", "by", "can",
    "could", "did", "do", "does", "for", "from", "had", "has", "have", "he", "help", "her", "his", "how", "i",
    "if", "in", "into", "is", "it", "its", "just", "me", "my", "need", "of", "on", "or", "our", "please", "s",
    "she", "should", "so", "some", "t", "than", "that", "the", "their", "them", "then", "there", "these",
    "they", "this", "those", "to", "us", "want", "was", "we", "were", "what", "when", "where", "which", "who",
    "why", "will", "with", "would", "you", "your",
];
/// Common programming abbreviations and their expansions. Plurals match through their singular form.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, &str)] = &[
    ("app", "application"), ("arg", "argument"), ("auth", "authentication"), ("cmd", "command"),
    ("config", "configuration"), ("db", "database"), ("dep", "dependency"), ("dir", "directory"),
    ("dm", "direct message"), ("doc", "document"), ("env", "environment"), ("exec", "execute"),
    ("img", "image"), ("info", "information"), ("js", "javascript"), ("k8s", "kubernetes"), ("msg", "message"),
    ("org", "organization"), ("param", "parameter"), ("pkg", "package"), ("pr", "pull request"),
    ("repo", "repository"), ("stat", "statistics"), ("vm", "virtual machine"),
];
const MIN_COMPOUND_PART_BYTES: usize = 3;
const MAX_COMPOUND_BYTES: usize = 24;
const MAX_CHINESE_WORD_CHARS: usize = 4;
/// Weight of a character bigram or of a single character's translation, since neither is surely a word.
const UNCERTAIN_TOKEN_WEIGHT: f32 = 0.5;

/// A word's stem and embedding.
pub struct Term {
    pub stem: String,
    pub embedding: WordEmbedding,
}

impl Term {
    pub fn new(word: &str) -> Self {
        let stem = Stemmer::create(Algorithm::English).stem(word).into_owned();
        // Stemming removes the final `e` of `transcribe` and `transcribing`, so also try restoring it.
        let embedding = (LEXICON.get_embedding(word).or_else(|| LEXICON.get_embedding(&stem)))
            .or_else(|| LEXICON.get_embedding(&format!("{stem}e")));
        Self { embedding: embedding.unwrap_or(WordEmbedding::UNKNOWN), stem }
    }
}

/// Calls `emit` with each lowercase token of `text` and its weight. Stop words are skipped.
pub fn tokenize_text(text: &str, mut emit: impl FnMut(&str, f32)) {
    let mut emit = |word: &str, weight| {
        if STOP_WORDS.binary_search(&word).is_err() {
            emit(word, weight);
        }
    };
    for run in text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)).filter(|run| !run.is_empty()) {
        tokenize_alphanumeric(run, &mut |word| emit(word, 1.0));
    }
    if !text.is_ascii() {
        text.split(|c| !is_unspaced(c))
            .filter(|run| !run.is_empty())
            .for_each(|run| tokenize_unspaced(run, &mut emit));
    }
}

/// Returns `true` for Thai, Japanese, Chinese and Korean letters, which are not tokenized at spaces.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
        && c.is_alphabetic()
}

/// Tokenizes an alphanumeric `run`, splitting camel case and compounds and expanding abbreviations.
/// For example, `GitHub` yields `git`, `hub` and `github`.
fn tokenize_alphanumeric(run: &str, emit: &mut impl FnMut(&str)) {
    let mut emit_with_expansion = |word: &str| {
        let singular = word.strip_suffix('s');
        let abbreviation = ABBREVIATIONS.iter().find(|(short, _)| *short == word || Some(*short) == singular);
        emit(word);
        abbreviation.into_iter().flat_map(|(_, expansion)| expansion.split(' ')).for_each(&mut *emit);
    };
    let (lowercase_run, mut start) = (run.to_lowercase(), 0);
    for end in find_camel_case_boundaries(run) {
        emit_with_expansion(&run[start..end].to_lowercase());
        start = end;
    }
    if start > 0 {
        emit_with_expansion(&run[start..].to_lowercase());
    } else if let Some(parts) = split_compound(&lowercase_run) {
        parts.into_iter().for_each(&mut emit_with_expansion);
    }
    emit_with_expansion(&lowercase_run);
}

/// Returns the byte offsets of the camel-case word boundaries: two in `getURLStatus`, one in `listPRs`.
fn find_camel_case_boundaries(run: &str) -> impl Iterator<Item = usize> {
    let pairs = run.chars().zip(run.char_indices().skip(1));
    pairs.filter_map(|(previous, (offset, c))| {
        let starts_word = || run[offset..].chars().skip(1).take(2).filter(|c| c.is_lowercase()).count() == 2;
        (c.is_uppercase() && (previous.is_lowercase() || starts_word())).then_some(offset)
    })
}

/// Splits a word that is not in the lexicon, such as `worklog`, into the most common pair of known words.
fn split_compound(word: &str) -> Option<[&str; 2]> {
    let has_valid_length = (2 * MIN_COMPOUND_PART_BYTES..=MAX_COMPOUND_BYTES).contains(&word.len());
    if !has_valid_length || Term::new(word).embedding.is_known() {
        return None;
    }
    let splits = (MIN_COMPOUND_PART_BYTES..=word.len() - MIN_COMPOUND_PART_BYTES).filter_map(|offset| {
        let (first, second) = word.split_at_checked(offset)?;
        Some((
            [first, second],
            LEXICON.get_embedding(first)?.weight.max(LEXICON.get_embedding(second)?.weight),
        ))
    });
    Some(splits.min_by(|a, b| a.1.total_cmp(&b.1))?.0)
}

/// Emits each character bigram of `run`, and the English translation of each longest known Chinese word.
fn tokenize_unspaced(run: &str, emit: &mut impl FnMut(&str, f32)) {
    let offsets = Vec::from_iter(run.char_indices().map(|(offset, _)| offset).chain([run.len()]));
    offsets
        .windows(offsets.len().min(3))
        .for_each(|pair| emit(&run[pair[0]..pair[pair.len() - 1]], UNCERTAIN_TOKEN_WEIGHT));
    let mut remaining_offsets = &offsets[..];
    while remaining_offsets.len() > 1 {
        let mut lengths = (1..remaining_offsets.len().min(MAX_CHINESE_WORD_CHARS + 1)).rev();
        let matched = lengths.find_map(|length| {
            Some((length, LEXICON.get_translation(&run[remaining_offsets[0]..remaining_offsets[length]])?))
        });
        if let Some((length, english)) = matched {
            emit(english, if length == 1 { UNCERTAIN_TOKEN_WEIGHT } else { 1.0 });
        }
        remaining_offsets = &remaining_offsets[matched.map_or(1, |(length, _)| length)..];
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_compounds_and_unspaced_scripts_are_split() {
        assert!(super::STOP_WORDS.is_sorted());
        for (text, expected) in [
            ("create_the-issue", "create issue"),
            ("getURLStatus", "get url status geturlstatus"),
            ("listPRs", "list prs pull request listprs"),
            ("worklog", "work log worklog"),
            ("天气api", "api 天气 weather"),
            ("こんにちは", "こん んに にち ちは"),
        ] {
            let mut words = Vec::new();
            super::tokenize_text(text, |word, _| words.push(word.to_owned()));
            assert_eq!(words.join(" "), expected);
        }
    }
}
