"""## More embeddings

The contest on embeddings, with no target. The search was tuned on sentences, gpt2 and multilingual.
bert and t5 played no part in that.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import contenders
from benchmarks.data import embedding
from benchmarks.harness import Row

CASES = [
    ("sentences", 64, "euclidean", None),
    ("sentences", 200, "cosine", "quick"),
    ("sentences", 200, "cosine", "thorough"),
    ("gpt2", 256, "cosine", None),
    ("multilingual", 1000, "euclidean", None),
    ("bert", 50, "euclidean", None),
    ("bert", 500, "euclidean", None),
    ("bert", 500, "cosine", "quick"),
    ("t5", 128, "euclidean", None),
    ("t5", 128, "cosine", None),
    ("t5", 2000, "cosine", None),
]


def run(folder: Path | None) -> Iterator[Row]:
    for name, k, metric, effort in CASES:
        if folder or name != "sentences":
            contest = contenders.embeddings(name, embedding(folder, name), k, metric, effort)
            yield contest.row(has_target=False)
