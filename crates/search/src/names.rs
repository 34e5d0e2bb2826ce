//! Detects tool names in a query.

const MAX_NAMES: usize = 200;
const MAX_NAME_BYTES: usize = 512;

/// Returns the substrings of `query` that could be tool names.
pub fn extract_candidates(query: &str) -> Vec<&str> {
    let phrases = query.split([',', ';', '"', '\'', '`', '(', ')', '\n']);
    let words = phrases.clone().flat_map(str::split_whitespace).map(trim_punctuation);
    // In a sentence, "search" is a verb rather than the tool of that name. In a list it is a name.
    let is_list = words.clone().filter(|word| is_compound(word)).count() * 2 >= words.clone().count();
    let parts = [query.trim()].into_iter().chain(words.filter(|word| is_list || is_compound(word)));
    let parts =
        parts.chain(phrases.map(trim_punctuation)).filter(|part| (1..=MAX_NAME_BYTES).contains(&part.len()));
    let mut names = Vec::from_iter(parts.take(MAX_NAMES));
    names.sort_unstable();
    names.dedup();
    names
}

fn trim_punctuation(text: &str) -> &str {
    text.trim().trim_end_matches(['.', '?', '!', ':'])
}

fn is_compound(word: &str) -> bool {
    word.contains(['_', '-', '.', '/', ':']) || word.chars().skip(1).any(char::is_uppercase)
}

/// Returns the index term for a tool name. It is the same for `get-sum`, `getSum` and `get sum`, and its
/// `=` prefix prevents a collision with a word stem.
pub fn to_index_key(name: &str) -> String {
    "=".chars().chain(name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)).collect()
}
