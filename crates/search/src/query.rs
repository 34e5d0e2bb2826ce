//! A query as weighted terms, each with its postings.

use crate::{
    index::{IndexSections, Postings},
    lexicon::WordEmbedding,
    tokenizer::{Term, tokenize_text},
    vector::{QuantizedVector, Vector},
};

const MAX_TERMS: usize = 128;

pub struct Query<'a> {
    pub terms: Vec<QueryTerm<'a>>,
    /// The factor that normalizes the query embedding to unit length at the initial term weights.
    scale: f32,
}

pub struct QueryTerm<'a> {
    /// The initial weights are L2-normalized, so that long and short queries have comparable scores.
    pub weight: f32,
    /// The term's postings in each index.
    pub postings: Vec<Postings<'a>>,
    embedding: WordEmbedding,
}

impl<'a> Query<'a> {
    pub fn new(text: &str, indexes: &[IndexSections<'a>], tool_count: usize) -> Self {
        let (mut stems, mut terms) = (Vec::new(), Vec::new());
        tokenize_text(text, |word, count| {
            let term = (stems.len() < MAX_TERMS).then(|| Term::new(word));
            let Some(Term { stem, embedding }) = term.filter(|term| !stems.contains(&term.stem)) else {
                return;
            };
            let postings = Vec::from_iter(indexes.iter().map(|index| index.get_postings(&stem)));
            let document_frequency =
                postings.iter().map(|postings| postings.iter().len()).sum::<usize>().max(1) as f32;
            let idf = ((tool_count as f32 - document_frequency + 0.5) / (document_frequency + 0.5)).ln_1p();
            terms.push(QueryTerm { weight: count * embedding.weight * idf, postings, embedding });
            stems.push(stem);
        });
        let norm = terms.iter().map(|term| term.weight.powi(2)).sum::<f32>().sqrt();
        terms.iter_mut().for_each(|term| term.weight /= norm);
        Self { scale: sum_embeddings(&terms, 1.0).norm().recip(), terms }
    }

    pub fn compute_embedding(&self) -> QuantizedVector {
        sum_embeddings(&self.terms, self.scale).quantize()
    }
}

fn sum_embeddings(terms: &[QueryTerm], scale: f32) -> Vector {
    let mut sum = Vector::ZERO;
    terms.iter().for_each(|term| term.embedding.add_to(&mut sum, term.weight * scale));
    sum
}
