"""Generates lexicon.bin, which `src/lexicon.rs` reads. See README.md for usage."""

import hashlib
import json
import re
import struct
from itertools import accumulate
from pathlib import Path

import numpy as np
from encoder import Encoder, FloatArray, Model, normalize_rows
from numpy.typing import NDArray

LEXICON_DIRECTORY = Path(__file__).parent
ENGLISH_MODEL = Model(
    "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
)
MULTILINGUAL_MODEL = Model(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
# Only its vocabulary is used. It has words from web text that ENGLISH_MODEL lacks.
WEB_MODEL = Model("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e")

DIMENSIONS = 256
# The top principal components encode a word's category rather than its meaning.
SKIPPED_COMPONENTS = 2
# Selects a word's software sense, and measures how far the word moves an embedding.
CONTEXT_TEMPLATE = "use the {} tool"
# Inflections of a word share one vector if their cosine similarity exceeds this.
SHARED_VECTOR_SIMILARITY = 0.85
WEIGHT_SCALE = 128
MAX_CHINESE_CHARACTERS = 3_000
MAX_TRANSLATION_CANDIDATES = 9_000
MIN_TRANSLATION_SIMILARITY = 0.5


def extract_words(model: Model, pattern: str) -> list[str]:
    """Returns group 1 of each token that matches `pattern`, most frequent first."""
    tokenizer = json.loads(Path(model.download_file("tokenizer.json")).read_text())
    vocabulary = tokenizer["model"]["vocab"]
    if isinstance(vocabulary, list):
        vocabulary = [
            token for token, _ in sorted(vocabulary, key=lambda pair: -pair[1])
        ]
    matches = (re.fullmatch(pattern, token) for token in vocabulary)
    return list(dict.fromkeys(match[1].lower() for match in matches if match))


def center_vectors(vectors: FloatArray) -> FloatArray:
    """Subtracts the mean from `vectors` and normalizes each."""
    return normalize_rows(vectors - vectors.mean(axis=0))


def compute_embeddings(
    words: list[str], ranked_count: int
) -> tuple[FloatArray, NDArray[np.floating]]:
    """Returns the vectors and weights of `words`.

    The first `ranked_count` words must be sorted by descending frequency.
    """
    encoder = Encoder(ENGLISH_MODEL)
    contextual = encoder.encode_texts([CONTEXT_TEMPLATE.format(word) for word in words])
    vectors = center_vectors(encoder.encode_texts(words)) + center_vectors(contextual)
    components = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, ::-1]
    baseline = encoder.encode_texts([CONTEXT_TEMPLATE.format("")])
    distances = np.linalg.norm(contextual - baseline, axis=1)
    rarity = np.log(np.minimum(np.arange(len(words)), ranked_count) + 50) / 10
    projection = components[:, SKIPPED_COMPONENTS : SKIPPED_COMPONENTS + DIMENSIONS]
    return normalize_rows(vectors @ projection), rarity * distances / np.median(
        distances
    )


def find_representatives(words: list[str], vectors: FloatArray) -> list[int]:
    """Returns, for each word, the index of the word whose vector it uses.

    That is its own index, or the index of a more frequent inflection.
    """
    representatives: list[int] = []
    indices_by_prefix: dict[str, list[int]] = {}
    for index, word in enumerate(words):
        candidates = indices_by_prefix.setdefault(word[:4], [])
        similar = (
            candidate
            for candidate in candidates
            if vectors[candidate] @ vectors[index] > SHARED_VECTOR_SIMILARITY
        )
        representative = next(similar, index)
        if representative == index:
            candidates.append(index)
        representatives.append(representative)
    return representatives


def quantize_vectors(vectors: FloatArray) -> bytes:
    """Quantizes `vectors` to 4 bits per component.

    The low nibbles hold the first half of a vector, and the high nibbles the second.
    """
    levels = (np.clip(np.round(vectors / vectors.std() * 2.7), -7, 7) + 8).astype(
        np.uint8
    )
    low, high = np.hsplit(levels, 2)
    return bytes((low | high << 4).tobytes())


def translate_words(
    chinese_words: list[str], english_words: list[str]
) -> dict[str, str]:
    """Maps each Chinese word to its nearest English word, if that is similar enough."""
    encoder = Encoder(MULTILINGUAL_MODEL)
    chinese_vectors = center_vectors(encoder.encode_texts(chinese_words))
    similarity = chinese_vectors @ center_vectors(encoder.encode_texts(english_words)).T
    # Penalize rare words, and hubs: words that are near neighbors of many others.
    hubness = np.sort(similarity, axis=0)[-10:].mean(axis=0)
    penalty = hubness / 2 + 0.015 * np.log(np.arange(len(english_words)) + 200)
    best_indices = (similarity - penalty.astype(np.float32)).argmax(axis=1)
    return {
        word: english_words[best_indices[index]]
        for index, word in enumerate(chinese_words)
        if similarity[index, best_indices[index]] > MIN_TRANSLATION_SIMILARITY
    }


def pack_rows(rows: list[bytes]) -> bytes:
    """Serializes `rows` in the layout that `src/rows.rs` reads."""
    offsets = [0, *accumulate(map(len, rows))]
    return struct.pack(f"<{len(offsets) + 1}I", len(rows), *offsets) + b"".join(rows)


def main() -> None:
    common_words = extract_words(ENGLISH_MODEL, "([a-z]{2,})")
    web_words = extract_words(WEB_MODEL, "(?:Ġ|(?=[A-Z]))([A-Za-z]{3,})")
    software_words = (LEXICON_DIRECTORY / "software.txt").read_text().split()
    words = list(dict.fromkeys(common_words + web_words + software_words))
    vectors, weights = compute_embeddings(words, len(common_words))
    representatives = find_representatives(words, vectors)
    vector_indices = {
        representative: index
        for index, representative in enumerate(dict.fromkeys(representatives))
    }
    word_entries = {
        word: struct.pack(
            "<HB", vector_indices[representative], round(weight * WEIGHT_SCALE)
        )
        for word, representative, weight in zip(
            words, representatives, weights, strict=True
        )
    }

    # A word that occurs in lowercase in web text is not a proper noun.
    lowercase_words = set(extract_words(WEB_MODEL, "Ġ([a-z]{3,})"))
    translations = translate_words(
        extract_words(MULTILINGUAL_MODEL, "([\u4e00-\u9fff])")[:MAX_CHINESE_CHARACTERS]
        + extract_words(MULTILINGUAL_MODEL, "▁?([\u4e00-\u9fff]{2,4})"),
        [word for word in common_words if word in lowercase_words][
            :MAX_TRANSLATION_CANDIDATES
        ],
    )

    sections = [
        pack_rows([word.encode() for word in sorted(word_entries)]),
        b"".join(word_entries[word] for word in sorted(word_entries)),
        quantize_vectors(vectors[list(vector_indices)]),
        pack_rows([word.encode() for word in sorted(translations)]),
        pack_rows([translations[word].encode() for word in sorted(translations)]),
    ]
    digest = hashlib.sha256(b"".join(sections)).digest()
    (LEXICON_DIRECTORY / "lexicon.bin").write_bytes(pack_rows([digest, *sections]))
    print(
        f"{len(words)} words, {len(vector_indices)} vectors, {len(translations)} translations"
    )


if __name__ == "__main__":
    main()
