//! The search index of one server's tools. It has the same byte layout in memory and on disk.

use std::collections::{BTreeMap, HashMap};

use crate::{
    lexicon::{LEXICON, WordEmbedding},
    names,
    rows::{PackedRows, decode_u32, pack_rows},
    tokenizer::{Term, tokenize_text},
    vector::{QuantizedVector, Vector},
};

/// Increment this whenever the output of [`Index::build`] changes for the same input.
const FORMAT_VERSION: u8 = 1;
const NAME_WEIGHT: f32 = 3.0;
const SERVER_NAME_WEIGHT: f32 = 2.0;
const DESCRIPTION_WEIGHT: f32 = 1.0;
const PARAMETER_WEIGHT: f32 = 0.5;
/// Weight with which the mean embedding of a server's tools is added to each tool's embedding.
const CONTEXT_WEIGHT: f32 = 0.2;
/// The BM25 parameter k1, which controls term frequency saturation.
const BM25_K1: f32 = 1.6;

/// The searchable text of one tool.
pub struct Document<'a> {
    pub name: &'a str,
    pub description: &'a str,
    /// The parameter names, joined into one string.
    pub parameters: String,
}

/// The serialized index: packed rows followed by a CRC-32 checksum.
pub struct Index(Vec<u8>);

/// The index of a tool that contains a term, and the term's weighted frequency in that tool.
#[derive(Clone, Copy)]
pub(crate) struct Posting {
    pub tool_index: usize,
    pub count: f32,
}

/// The postings of one term, sorted by tool index.
#[derive(Clone, Copy)]
pub(crate) struct Postings<'a>(&'a [[[u8; 4]; 2]]);

/// Borrowed views of the sections of an [`Index`].
pub(crate) struct IndexSections<'a> {
    pub names: PackedRows<'a>,
    pub lengths: &'a [[u8; 4]],
    pub embeddings: &'a [QuantizedVector],
    terms: PackedRows<'a>,
    postings: PackedRows<'a>,
}

impl Index {
    /// Indexes `documents`. `source` identifies all inputs of the index, for [`Self::is_built_from`].
    pub fn build<'a>(
        source: &str,
        server_name: &str,
        documents: impl IntoIterator<Item = Document<'a>>,
    ) -> Self {
        let mut builder = IndexBuilder::default();
        documents.into_iter().for_each(|document| builder.add_document(server_name, &document));
        let embeddings = builder.compute_embeddings();
        let postings = builder.terms.values().map(|&term| {
            let encode_posting =
                |posting: &Posting| [(posting.tool_index as u32).to_le_bytes(), posting.count.to_le_bytes()];
            Vec::from_iter(builder.postings[term].1.iter().flat_map(encode_posting).flatten())
        });
        let mut bytes = pack_rows(&[
            compute_fingerprint(source),
            pack_rows(&builder.names),
            builder.lengths.iter().flat_map(|length| length.to_le_bytes()).collect(),
            embeddings.into_flattened(),
            pack_rows(&Vec::from_iter(builder.terms.keys())),
            pack_rows(&Vec::from_iter(postings)),
        ]);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Self(bytes)
    }

    /// Returns `None` if `bytes` is truncated or corrupt.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let (packed, checksum) = bytes.split_last_chunk()?;
        let is_valid = !packed.is_empty() && crc32fast::hash(packed).to_le_bytes() == *checksum;
        is_valid.then_some(Self(bytes))
    }

    /// Returns `true` if the index was built from `source` with the current format version and lexicon.
    pub fn is_built_from(&self, source: &str) -> bool {
        PackedRows::new(&self.0).get(0) == compute_fingerprint(source)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn sections(&self) -> IndexSections<'_> {
        let [_fingerprint, names, lengths, embeddings, terms, postings] =
            PackedRows::new(&self.0).first_rows();
        let [names, terms, postings] = [names, terms, postings].map(PackedRows::new);
        IndexSections {
            names,
            lengths: lengths.as_chunks().0,
            embeddings: embeddings.as_chunks().0,
            terms,
            postings,
        }
    }
}

fn compute_fingerprint(source: &str) -> Vec<u8> {
    [&[FORMAT_VERSION], LEXICON.digest, source.as_bytes()].concat()
}

/// Returns the BM25 term frequency score of a term that occurs `count` times in a document.
/// `length_norm` is 1 for a document of average length.
pub(crate) fn score_term_frequency(count: f32, length_norm: f32) -> f32 {
    count * (BM25_K1 + 1.0) / (count + BM25_K1 * length_norm)
}

impl<'a> IndexSections<'a> {
    pub fn get_postings(&self, term: &str) -> Postings<'a> {
        let bytes = self.terms.binary_search(term).map_or(&[][..], |index| self.postings.get(index));
        Postings(bytes.as_chunks().0.as_chunks().0)
    }
}

impl Postings<'_> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = Posting> {
        self.0
            .iter()
            .map(|&[tool, count]| Posting { tool_index: decode_u32(tool), count: f32::from_le_bytes(count) })
    }

    pub fn get_count(self, tool_index: usize) -> f32 {
        let position = self.0.binary_search_by_key(&tool_index, |&[tool, _]| decode_u32(tool));
        position.map_or(0.0, |index| f32::from_le_bytes(self.0[index][1]))
    }
}

#[derive(Default)]
struct IndexBuilder<'a> {
    names: Vec<&'a str>,
    lengths: Vec<f32>,
    /// Maps each stem or name key to its index in `postings`.
    terms: BTreeMap<String, usize>,
    /// Caches the index in `postings` for each unstemmed word, because most words recur and stemming is slow.
    word_cache: HashMap<String, usize>,
    postings: Vec<(WordEmbedding, Vec<Posting>)>,
}

impl<'a> IndexBuilder<'a> {
    fn add_document(&mut self, server_name: &str, document: &Document<'a>) {
        let (tool_index, mut length) = (self.names.len(), 0.0);
        let fields = [
            (document.name, NAME_WEIGHT),
            (server_name, SERVER_NAME_WEIGHT),
            (document.description, DESCRIPTION_WEIGHT),
            (&document.parameters, PARAMETER_WEIGHT),
        ];
        for (text, weight) in fields {
            tokenize_text(text, |word, count| {
                let term_index = self.intern_word(word);
                self.add_occurrence(term_index, tool_index, count * weight);
                length += count * weight;
            });
        }
        let name_index = self.intern_term(Term {
            stem: names::to_index_key(document.name),
            embedding: WordEmbedding::UNKNOWN,
        });
        self.add_occurrence(name_index, tool_index, 1.0);
        self.names.push(document.name);
        self.lengths.push(length);
    }

    fn intern_word(&mut self, word: &str) -> usize {
        self.word_cache.get(word).copied().unwrap_or_else(|| {
            let term_index = self.intern_term(Term::new(word));
            self.word_cache.insert(word.into(), term_index);
            term_index
        })
    }

    fn intern_term(&mut self, Term { stem, embedding }: Term) -> usize {
        *self.terms.entry(stem).or_insert_with(|| {
            self.postings.push((embedding, Vec::new()));
            self.postings.len() - 1
        })
    }

    fn add_occurrence(&mut self, term_index: usize, tool_index: usize, count: f32) {
        let postings = &mut self.postings[term_index].1;
        match postings.last_mut() {
            Some(last) if last.tool_index == tool_index => last.count += count,
            _ => postings.push(Posting { tool_index, count }),
        }
    }

    /// Computes each tool's embedding: the sum of its word embeddings, weighted by inverse document frequency
    /// within the server.
    fn compute_embeddings(&self) -> Vec<QuantizedVector> {
        let mut tool_vectors = vec![Vector::ZERO; self.names.len()];
        for (embedding, postings) in &self.postings {
            // Add 5 to the tool count as smoothing, so that a small server's words are not all common.
            let idf = ((tool_vectors.len() + 5) as f32 / (postings.len() as f32 + 0.5)).ln_1p().sqrt();
            for &Posting { tool_index: tool, count } in postings {
                embedding.add_to(
                    &mut tool_vectors[tool],
                    embedding.weight * idf * score_term_frequency(count, 1.0),
                );
            }
        }
        let mut server_vector = Vector::ZERO;
        for vector in &mut tool_vectors {
            *vector = vector.normalize();
            server_vector.add_scaled(vector, 1.0);
        }
        let server_vector = server_vector.normalize();
        tool_vectors.iter_mut().for_each(|vector| vector.add_scaled(&server_vector, CONTEXT_WEIGHT));
        tool_vectors.iter().map(Vector::quantize).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample, test_runner::RngSeed};

    use super::*;
    use crate::rank_tools;

    fn build_index(tools: &BTreeMap<String, String>) -> Index {
        let documents =
            tools.iter().map(|(name, description)| Document { name, description, parameters: String::new() });
        Index::build("source", "server", documents)
    }

    fn arbitrary_tools() -> impl Strategy<Value = BTreeMap<String, String>> {
        prop::collection::btree_map("[abAB_.,'İ天-]{1,4}", "(\\PC|[ a-eA-E天气]){0,40}", 1..12)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exact_name_query_ranks_tool_first(tools in arbitrary_tools()) {
            let index = build_index(&tools);
            for name in tools.keys() {
                prop_assert_eq!(rank_tools(&[&index], name, 1, &|_, _| Vec::new())[0].name, name);
            }
        }

        #[test]
        fn truncated_or_corrupt_index_is_rejected(tools in arbitrary_tools(), position: sample::Index, flip in 1..=255u8) {
            let mut bytes = build_index(&tools).0;
            let offset = position.index(bytes.len());
            let loaded = Index::from_bytes(bytes.clone()).unwrap();
            prop_assert!(loaded.is_built_from("source") && !loaded.is_built_from("another"));
            prop_assert!(Index::from_bytes(bytes[..offset].to_vec()).is_none());
            prop_assert!(Index::from_bytes(vec![0; offset % 16]).is_none());
            bytes[offset] ^= flip;
            prop_assert!(Index::from_bytes(bytes).is_none());
        }
    }
}
