"""A MiniLM sentence encoder, implemented with NumPy."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

FloatArray = NDArray[np.float32]

HIDDEN_SIZE = 384
HEAD_COUNT = 12
BATCH_SIZE = 128


@dataclass(frozen=True)
class Model:
    """A Hugging Face repository at a fixed revision."""

    repository: str
    revision: str

    def download_file(self, file_name: str) -> str:
        """Returns the local path of `file_name`, which is downloaded unless cached."""
        return hf_hub_download(self.repository, file_name, revision=self.revision)


def normalize_rows(matrix: FloatArray) -> FloatArray:
    """Scales each row of `matrix` to an L2 norm of 1."""
    normalized: FloatArray = matrix / np.linalg.norm(matrix, axis=-1, keepdims=True)
    return normalized


def apply_gelu(x: FloatArray) -> FloatArray:
    """Applies the tanh approximation of the GELU activation."""
    activated: FloatArray = (
        x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x))) / 2
    )
    return activated


class Encoder:
    def __init__(self, model: Model) -> None:
        self.tokenizer = Tokenizer.from_file(
            model.download_file("tokenizer.json")
        ).compile()
        self.weights: dict[str, FloatArray] = load_file(
            model.download_file("model.safetensors")
        )
        self.layer_count = sum(name.endswith("query.bias") for name in self.weights)

    def encode_texts(self, texts: list[str]) -> FloatArray:
        """Returns a mean-pooled, normalized embedding for each of `texts`."""
        token_ids = [self.tokenizer.encode(text, padding=None).ids for text in texts]
        # A batch of equal-length sequences needs no padding and no attention mask.
        indices_by_length = defaultdict(list)
        for index, ids in enumerate(token_ids):
            indices_by_length[len(ids)].append(index)
        embeddings = np.zeros((len(texts), HIDDEN_SIZE), np.float32)
        for indices in indices_by_length.values():
            for start in range(0, len(indices), BATCH_SIZE):
                batch = indices[start : start + BATCH_SIZE]
                hidden_states = self.compute_hidden_states(
                    [token_ids[index] for index in batch]
                )
                embeddings[batch] = hidden_states.mean(axis=1)
        return normalize_rows(embeddings)

    def compute_hidden_states(self, token_ids: list[list[int]]) -> FloatArray:
        """Runs the forward pass on a batch of equal-length sequences."""
        word_table, position_table, type_table = (
            self.weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        x = (
            word_table[np.array(token_ids)]
            + position_table[: len(token_ids[0])]
            + type_table[0]
        )
        x = self.apply_layer_norm(x, "embeddings")
        for layer_index in range(self.layer_count):
            layer = f"encoder.layer.{layer_index}"
            attention = self.apply_attention(x, f"{layer}.attention")
            x = self.apply_layer_norm(x + attention, f"{layer}.attention.output")
            intermediate = apply_gelu(
                self.apply_linear(x, f"{layer}.intermediate.dense")
            )
            output = self.apply_linear(intermediate, f"{layer}.output.dense")
            x = self.apply_layer_norm(x + output, f"{layer}.output")
        return x

    def apply_attention(self, x: FloatArray, module: str) -> FloatArray:
        query, key, value = (
            self.apply_linear(x, f"{module}.self.{projection}")
            .reshape(*x.shape[:2], HEAD_COUNT, -1)
            .swapaxes(1, 2)
            for projection in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / (HIDDEN_SIZE / HEAD_COUNT) ** 0.5
        exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
        context = exponentials / exponentials.sum(axis=-1, keepdims=True) @ value
        return self.apply_linear(
            context.swapaxes(1, 2).reshape(x.shape), f"{module}.output.dense"
        )

    def apply_linear(self, x: FloatArray, module: str) -> FloatArray:
        product = x.reshape(-1, x.shape[-1]) @ self.weights[f"{module}.weight"].T
        output: FloatArray = product + self.weights[f"{module}.bias"]
        return output.reshape(*x.shape[:-1], -1)

    def apply_layer_norm(self, x: FloatArray, module: str) -> FloatArray:
        gain, bias = (
            self.weights[f"{module}.LayerNorm.{parameter}"]
            for parameter in ("weight", "bias")
        )
        centered = x - x.mean(axis=-1, keepdims=True)
        normalized: FloatArray = (
            centered / centered.std(axis=-1, keepdims=True) * gain + bias
        )
        return normalized
