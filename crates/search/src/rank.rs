//! Ranking. Tools that the query names come first. The rest are ordered by BM25 plus embedding similarity.

use std::cmp::Ordering;

use crate::{
    Index,
    index::{IndexSections, Posting, score_term_frequency},
    names,
    query::Query,
    vector::compute_similarity,
};

/// The BM25 parameter b, which controls document length normalization.
const BM25_B: f32 = 0.75;
const KEYWORD_WEIGHT: f32 = 0.67;
const SIMILARITY_WEIGHT: f32 = 1.5;
/// Fraction of its weight that a term loses for each result that contains it, so that a query about
/// several topics returns results for each of them.
const REPEAT_PENALTY: f32 = 0.2;
/// Number of top candidates that are reranked for diversity.
const RERANK_COUNT: usize = 50;
/// Every tool has some similarity to every query. Values up to this threshold are treated as noise.
const SIMILARITY_THRESHOLD: f32 = 0.15;
const MIN_CONFIDENT_SCORE: f32 = 0.9;

/// One search result.
pub struct Hit<'a> {
    /// Position in `indexes` of the index that contains the tool.
    pub index: usize,
    pub name: &'a str,
    /// Whether the query names the tool, or its score is at least `MIN_CONFIDENT_SCORE`.
    pub is_confident: bool,
    /// Whether the tool contains at least one query term.
    pub has_keyword_match: bool,
}

/// How closely a query matches a tool's name. A greater value is a closer match.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct NameMatch {
    is_named: bool,
    has_server_prefix: bool,
    is_whole_query: bool,
    is_exact: bool,
}

#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    tool_index: usize,
    name_match: NameMatch,
    /// The BM25 length normalization factor.
    length_norm: f32,
    keyword_score: f32,
    similarity: f32,
}

/// Returns the best `limit` tools in `indexes` for the query `text`, best first.
/// `strip_server_prefix(index, name)` returns the remainder of `name` for each form of that index's server
/// prefix that `name` starts with.
// Not generic, so that its loops are compiled in this crate (optimized for speed), not the caller (for size).
pub fn rank_tools<'a>(
    indexes: &[&'a Index],
    text: &str,
    limit: usize,
    strip_server_prefix: &dyn Fn(usize, &str) -> Vec<&str>,
) -> Vec<Hit<'a>> {
    let indexes = Vec::from_iter(indexes.iter().map(|index| index.sections()));
    let lengths = || indexes.iter().flat_map(|index| index.lengths).copied().map(f32::from_le_bytes);
    let tool_count = lengths().count();
    let average_length = (lengths().sum::<f32>() / tool_count as f32).max(1.0);
    let query = Query::new(text, &indexes, tool_count);
    let query_embedding = query.compute_embedding();
    let names = Vec::from_iter(
        names::extract_candidates(text).into_iter().map(|name| (name, names::to_index_key(name))),
    );

    let mut candidates = Vec::new();
    for (index, sections) in indexes.iter().enumerate() {
        let make_candidate = |(tool_index, length): (usize, &[u8; 4])| Candidate {
            index,
            tool_index,
            name_match: NameMatch::default(),
            length_norm: 1.0 - BM25_B + BM25_B * f32::from_le_bytes(*length) / average_length,
            keyword_score: 0.0,
            similarity: compute_similarity(&query_embedding, &sections.embeddings[tool_index]),
        };
        let mut index_candidates = Vec::from_iter(sections.lengths.iter().enumerate().map(make_candidate));
        for term in &query.terms {
            for Posting { tool_index: tool, count } in term.postings[index].iter() {
                index_candidates[tool].keyword_score +=
                    term.weight * score_term_frequency(count, index_candidates[tool].length_norm);
            }
        }
        let mut record_name_match = |name: &str, key: &str, has_server_prefix| {
            for Posting { tool_index: tool, .. } in sections.get_postings(key).iter() {
                let is_exact = sections.names.get_str(tool) == name;
                let is_whole_query = is_exact && name == text;
                let name_match = NameMatch { is_named: true, has_server_prefix, is_whole_query, is_exact };
                index_candidates[tool].name_match = name_match.max(index_candidates[tool].name_match);
            }
        };
        for (name, key) in &names {
            record_name_match(name, key, false);
            strip_server_prefix(index, name)
                .into_iter()
                .for_each(|name| record_name_match(name, &names::to_index_key(name), true));
        }
        index_candidates.retain(|candidate| {
            candidate.name_match.is_named
                || candidate.keyword_score > 0.0
                || candidate.similarity > SIMILARITY_THRESHOLD
        });
        candidates.append(&mut index_candidates);
    }

    let candidate_limit = limit.max(RERANK_COUNT);
    if candidates.len() > candidate_limit {
        candidates.select_nth_unstable_by(candidate_limit, Candidate::compare_rank);
        candidates.truncate(candidate_limit);
    }
    candidates.sort_unstable_by(Candidate::compare_rank);
    let rerank_count = candidates.len().min(RERANK_COUNT);
    diversify_results(&mut candidates[..rerank_count], limit, query, &indexes);
    let to_hit = |candidate: &Candidate| Hit {
        index: candidate.index,
        name: indexes[candidate.index].names.get_str(candidate.tool_index),
        is_confident: candidate.name_match.is_named || candidate.score() >= MIN_CONFIDENT_SCORE,
        has_keyword_match: candidate.keyword_score > 0.0,
    };
    candidates.iter().take(limit).map(to_hit).collect()
}

/// Greedily reorders the first `result_count` of `candidates`. After each selection, reduces the weights
/// of the terms that the selected tool matched.
fn diversify_results(
    candidates: &mut [Candidate],
    result_count: usize,
    mut query: Query,
    indexes: &[IndexSections],
) {
    let score_terms = |candidate: &Candidate| {
        let counts =
            query.terms.iter().map(|term| term.postings[candidate.index].get_count(candidate.tool_index));
        Vec::from_iter(counts.map(|count| score_term_frequency(count, candidate.length_norm)))
    };
    let mut remaining =
        Vec::from_iter(candidates.iter().map(|candidate| (*candidate, score_terms(candidate))));
    for slot in candidates.iter_mut().take(result_count) {
        let query_embedding = query.compute_embedding();
        let rescored = remaining.iter().map(|(candidate, term_scores)| Candidate {
            keyword_score: query.terms.iter().zip(term_scores).map(|(term, value)| term.weight * value).sum(),
            similarity: compute_similarity(
                &query_embedding,
                &indexes[candidate.index].embeddings[candidate.tool_index],
            ),
            ..*candidate
        });
        let (best_index, _) = rescored
            .enumerate()
            .min_by(|a, b| a.1.compare_rank(&b.1))
            .expect("a candidate remains for each slot");
        let (chosen, term_scores) = remaining.swap_remove(best_index);
        for (term, value) in query.terms.iter_mut().zip(term_scores) {
            term.weight *= 1.0 - REPEAT_PENALTY * value.min(1.0);
        }
        *slot = chosen;
    }
}

impl Candidate {
    fn score(&self) -> f32 {
        KEYWORD_WEIGHT * self.keyword_score + SIMILARITY_WEIGHT * self.similarity
    }

    /// Orders better candidates first. Ties are broken by listing order.
    fn compare_rank(&self, other: &Self) -> Ordering {
        (other.name_match.cmp(&self.name_match))
            .then_with(|| other.score().total_cmp(&self.score()))
            .then_with(|| (self.index, self.tool_index).cmp(&(other.index, other.tool_index)))
    }
}
