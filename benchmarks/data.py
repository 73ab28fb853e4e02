"""The tables that the benchmarks run on."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import ROOT

Array = np.typing.NDArray[Any]
BILL = ["bill_length_mm", "bill_depth_mm"]
# The options under which a fit solves the same problem as the peers.
AS_GIVEN = {"scale": "none", "outliers": "keep", "missing": "keep"}
# Token embeddings: a model on Hugging Face, and the matrix in its weights.
MODELS = {
    "gpt2": ("openai-community/gpt2", "wte.weight"),
    "multilingual": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "embeddings.word_embeddings.weight",
    ),
    "bert": ("google-bert/bert-base-uncased", "bert.embeddings.word_embeddings.weight"),
    "t5": ("google-t5/t5-small", "shared.weight"),
}


def blobs(n: int, d: int, k: int, seed: int = 0, part: int = 0) -> Array:
    """Unit Gaussians that overlap alike at any width: centres are about 6 apart, or nearer."""
    spread = max(6 / np.sqrt(2 * d), 0.35)
    centers = spread * np.random.default_rng(seed).normal(size=(k, d))
    rng = np.random.default_rng([seed, part])
    values = rng.normal(size=(n, d))
    values += centers[rng.integers(k, size=n)]
    return values


def uniform(n: int, d: int, k: int = 0, seed: int = 0) -> Array:
    return np.random.default_rng(seed).random((n, d))


def dirty(n: int, d: int, k: int) -> Array:
    """Skewed blobs with 2% of gaps, a missing code and a typo."""
    values = blobs(n, d, k)
    values = np.exp(values / values.std(axis=0))
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    values[::50, 0] = -999
    values[7, 1] = 1e9
    return values


def frame_of(values: Array) -> pl.DataFrame:
    """Ordinary columns, each in memory of its own."""
    return pl.DataFrame({f"x{j}": values[:, j].copy() for j in range(values.shape[1])})


def penguins() -> pl.DataFrame:
    return pl.read_csv(ROOT / "data/penguins.csv", null_values="NA")


def published(folder: Path, name: str) -> tuple[Array, Array | None]:
    """A public data set's features, and its true labels if it has them."""
    frame = pl.read_parquet(folder / f"{name}.parquet")
    values = frame.drop("label", strict=False).cast(pl.Float64).to_numpy(order="c")
    return values, frame["label"].to_numpy() if "label" in frame else None


def zscored(values: Array) -> Array:
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def embedding(folder: Path | None, name: str) -> Array:
    """A model's token embeddings, or else a matrix in the folder, as Float32."""
    if name not in MODELS:
        return np.load(folder / f"{name}.npy").astype(np.float32)
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    model, matrix = MODELS[name]
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as weights:
        return weights.get_tensor(matrix)


def wcss_of(values: Array, labels: Array, spherical: bool = False) -> float:
    """The WCSS of all rows around the best centres for these labels."""
    from scipy.sparse import csr_array

    members = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    cuts = [slice(first, first + 2**14) for first in range(0, len(labels), 2**14)]
    squares = (sum(members[:, cut] @ values[cut] for cut in cuts) ** 2).sum(axis=1)
    if spherical:
        return 2 * (len(values) - np.sqrt(squares).sum())
    explained = (squares / np.maximum(np.bincount(labels), 1)).sum()
    return np.einsum("ij,ij->", values, values, dtype=float) - explained
