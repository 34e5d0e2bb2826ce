//! Word embeddings and Chinese translations. `lexicon/make.py` generates the table, which is embedded in
//! the binary and read without copying.

use std::sync::LazyLock;

use crate::{
    rows::PackedRows,
    vector::{DIMENSIONS, Vector},
};

static LEXICON_BYTES: &[u8] = include_bytes!("../lexicon/lexicon.bin");
const WEIGHT_SCALE: f32 = 128.0;

pub static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    let [digest, words, word_entries, vectors, chinese_words, translations] =
        PackedRows::new(LEXICON_BYTES).first_rows();
    let [words, chinese_words, translations] = [words, chinese_words, translations].map(PackedRows::new);
    Lexicon {
        digest,
        words,
        word_entries: word_entries.as_chunks().0,
        vectors: vectors.as_chunks().0,
        chinese_words,
        translations,
    }
});

pub struct Lexicon {
    pub digest: &'static [u8],
    words: PackedRows<'static>,
    /// For each word, the little-endian `u16` index of its vector, then its weight in one byte.
    word_entries: &'static [[u8; 3]],
    vectors: &'static [[u8; DIMENSIONS / 2]],
    chinese_words: PackedRows<'static>,
    translations: PackedRows<'static>,
}

/// The embedding vector and weight of a word.
#[derive(Clone, Copy)]
pub struct WordEmbedding {
    /// How informative the word is: about 1, and less for a common or vague word.
    pub weight: f32,
    /// The vector, quantized to 4 bits per component, or `None` if the word is not in the lexicon.
    nibbles: Option<&'static [u8; DIMENSIONS / 2]>,
}

impl Lexicon {
    pub fn get_embedding(&self, word: &str) -> Option<WordEmbedding> {
        let [low, high, weight] = self.word_entries[self.words.binary_search(word)?];
        let nibbles = &self.vectors[usize::from(u16::from_le_bytes([low, high]))];
        Some(WordEmbedding { weight: f32::from(weight) / WEIGHT_SCALE, nibbles: Some(nibbles) })
    }

    pub fn get_translation(&self, chinese_word: &str) -> Option<&'static str> {
        Some(self.translations.get_str(self.chinese_words.binary_search(chinese_word)?))
    }
}

impl WordEmbedding {
    pub const UNKNOWN: Self = Self { weight: 1.0, nibbles: None };

    pub fn is_known(self) -> bool {
        self.nibbles.is_some()
    }

    /// Adds the word's vector, multiplied by `weight`, to `sum`.
    pub fn add_to(self, sum: &mut Vector, weight: f32) {
        let (first, second) = sum.0.split_at_mut(DIMENSIONS / 2);
        let Some(nibbles) = self.nibbles else { return };
        for ((first, second), byte) in first.iter_mut().zip(second).zip(nibbles) {
            *first += (f32::from(byte & 15) - 8.0) * weight;
            *second += (f32::from(byte >> 4) - 8.0) * weight;
        }
    }
}
