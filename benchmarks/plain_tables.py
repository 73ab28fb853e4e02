"""Generated tables whose groups anyone would see.

The nearest two groups lie 5 to 50 of their deviations apart. The rule for k was developed on the
kinds in `DEVELOPED`, and those in `KEPT_BACK` were first run when it was finished.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.data import Array


@dataclass
class Groups:
    """A draw of labels, and the columns that can be made for them."""

    rng: np.random.Generator
    labels: Array
    apart: float

    @classmethod
    def draw(
        cls, rng: np.random.Generator, k: int = 0, each: int = 0, even: float = 20
    ) -> "Groups":
        """About `each` rows for each of k groups. The lower `even` is, the more sizes differ."""
        k, each = k or rng.integers(2, 9), each or rng.choice([50, 100, 200, 1000])
        sizes = np.maximum(rng.dirichlet(np.full(k, even)) * k * each, min(each, 30)).astype(int)
        return cls(rng, np.repeat(np.arange(k), sizes), 5 * 10 ** rng.random())

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    def centers(self, width: int = 0) -> Array:
        """Each row's centre. No two are more than five times as far apart as the nearest two."""
        width = width or self.rng.choice([2, 3, 4, 6, 10])
        while True:
            centers = self.rng.uniform(size=(self.k, width))
            gaps = np.linalg.norm(centers[:, None] - centers, axis=2)[np.triu_indices(self.k, 1)]
            if gaps.min() > gaps.max() / 5:
                return centers[self.labels] * self.apart / gaps.min()

    def around(self, centers: Array) -> Array:
        return centers + self.rng.normal(size=centers.shape)

    def blobs(self, width: int = 0) -> Array:
        return self.around(self.centers(width))

    def noise(self, most: int) -> Array:
        """One to `most` unrelated columns: bell-shaped, even or skewed."""
        n = len(self.labels)
        kinds = [
            lambda: self.rng.normal(45, 12, n).round(),
            lambda: self.rng.uniform(0, 100, n),
            lambda: self.rng.lognormal(3, 0.8, n),
        ]
        return np.column_stack([kinds[i]() for i in self.rng.integers(3, size=self.count(most))])

    def flags(self, most: int, share: float) -> Array:
        return self.rng.random((len(self.labels), self.count(most))) < share

    def codes(self) -> Array:
        return self.rng.integers(1, self.rng.integers(4, 8), (len(self.labels), 1))

    def count(self, most: int) -> int:
        return int(self.rng.integers(1, most + 1))

    def table(self, *parts: Array) -> pl.DataFrame:
        """Measurements get units of their own, as in a real table."""
        columns = [column for part in parts for column in part.T]
        frame = pl.DataFrame({f"x{j}": column for j, column in enumerate(columns)})
        measured = [name for name, dtype in frame.schema.items() if dtype.is_float()]
        units = [pl.col(name) * 10.0 ** self.rng.integers(4) for name in measured]
        return frame.with_columns(*units, label=self.labels)


Kind = Callable[[np.random.Generator], pl.DataFrame]


def _blobs(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng)
    return groups.table(groups.blobs())


def _one_column(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.choice([2, 2, 3]))
    return groups.table(groups.around(groups.labels[:, None] * groups.apart), groups.noise(2))


def _noise_columns(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    return groups.table(groups.blobs(), groups.noise(4))


def _a_code(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    return groups.table(groups.blobs(), groups.codes())


def _unrelated_flags(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    return groups.table(groups.blobs(), groups.flags(3, rng.uniform(0.1, 0.5)))


def _telling_flags(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    own = groups.labels[:, None] == np.arange(groups.k).repeat(rng.integers(3, 6))
    return groups.table(rng.random(own.shape) < np.where(own, 0.95, 0.04), groups.noise(1))


def _skewed(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng)
    logs = groups.blobs()
    return groups.table(np.exp(logs / logs.std(axis=0) * rng.uniform(0.5, 1.5)))


def _unequal_sizes(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, each=400, even=1)
    return groups.table(groups.blobs())


def _grid(rng: np.random.Generator) -> pl.DataFrame:
    rows, columns = rng.integers(2, 4, 2)
    groups = Groups.draw(rng, k=rows * columns)
    places = np.column_stack(np.divmod(groups.labels, columns))
    return groups.table(groups.around(places * [groups.apart, 5 * 10 ** rng.random()]))


def _rare_columns(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    held = groups.flags(4, 0.02)
    return groups.table(groups.blobs(), held * rng.lognormal(5, rng.uniform(0.2, 1), held.shape))


def _unequal_widths(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng)
    centers, widths = groups.centers(), rng.uniform(0.25, 1.25, (groups.k, 1))
    return groups.table(centers + rng.normal(size=centers.shape) * widths[groups.labels])


def _stretched(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng)
    centers = groups.centers()
    shape = groups.k, centers.shape[1], centers.shape[1]
    axes = np.linalg.qr(rng.normal(size=shape))[0] * rng.uniform(0.2, 1.3, shape[:2])[:, None]
    offsets = np.einsum("nij,nj->ni", axes[groups.labels], rng.normal(size=centers.shape))
    return groups.table(centers + offsets)


def _heavy_tails(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng)
    centers = groups.centers()
    return groups.table(centers + rng.standard_t(4, centers.shape) / 2**0.5)


def _nested(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.choice([4, 6]))
    family = groups.labels[:, None] % 2 * groups.apart * rng.uniform(3, 6, 3)
    return groups.table(groups.blobs(3) + family)


def _ratings(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    usual = rng.choice([1.5, 3, 4.5], (groups.k, rng.integers(8, 16)))[groups.labels]
    return groups.table(rng.normal(usual, 0.6).round().clip(1, 5).astype(int))


def _counts(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    return groups.table(rng.poisson((1 + groups.centers() / 2) ** 2))  # roots vary by a half


def _categories(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6))
    shape = len(groups.labels), rng.integers(4, 9)
    levels = np.where(rng.random(shape) < 0.85, groups.labels[:, None], rng.integers(5, size=shape))
    return groups.table(np.array([*"abcde"])[levels], groups.noise(1))


def _missing_cells(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng)
    values = groups.blobs(6)
    return groups.table(np.where(rng.random(values.shape) < 0.05, np.nan, values))


def _many_columns(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng)
    return groups.table(groups.blobs(rng.integers(20, 60)))


def _few_rows(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 5), each=15)
    return groups.table(groups.blobs())


def _a_bit_of_each(rng: np.random.Generator) -> pl.DataFrame:
    groups = Groups.draw(rng, k=rng.integers(2, 6), even=3)
    values = groups.blobs(6)
    skewed = np.exp(values[:, :3] / values[:, :3].std(axis=0))
    others = groups.noise(2), groups.codes(), groups.flags(2, 0.3)
    return groups.table(skewed, values[:, 3:].round().astype(int), *others)


DEVELOPED: list[Kind] = [
    _blobs,
    _one_column,
    _noise_columns,
    _a_code,
    _unrelated_flags,
    _telling_flags,
    _skewed,
    _unequal_sizes,
    _grid,
    _rare_columns,
]
KEPT_BACK: list[Kind] = [
    _unequal_widths,
    _stretched,
    _heavy_tails,
    _nested,
    _ratings,
    _counts,
    _categories,
    _missing_cells,
    _many_columns,
    _few_rows,
    _a_bit_of_each,
]


def tables(kinds: list[Kind], each: int = 20, seed: int = 0) -> Iterator[tuple[str, pl.DataFrame]]:
    """So many tables of each kind, with its name. The column `label` holds the groups."""
    for kind in kinds:
        name = kind.__name__.strip("_").replace("_", " ")
        rng = np.random.default_rng([seed, *name.encode()])
        for _ in range(each):
            yield name, kind(rng)
