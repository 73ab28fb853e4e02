"""Principal components: the few directions along which many columns vary most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.distinct import ROUNDING

_Decomposition = tuple[Array, Array, Array]  # falling variances, their directions, column scales

_BLOCK_VALUES = 1 << 17  # a block stays in cache, and the table is never copied whole
_FEWEST_ROWS = 2_048  # in a block, or the loop over many columns takes longer than the sums


@dataclass(frozen=True)
class Components:
    """The leading directions, one a row, and the share of the variance along each."""

    means: Array
    directions: Array
    shares: Array

    @classmethod
    def of(cls, columns: Sequence[Array], count: int, *, standardise: bool) -> Self:
        """Find the components of finite columns, as they are or as z-scores."""
        means = np.array([values.mean(dtype=np.float64) for values in columns])
        if len(columns) > len(columns[0]):
            variances, vectors, scales = _of_rows(columns, means, standardise)
        else:
            variances, vectors, scales = _of_covariance(columns, means, standardise)
        shares = variances[:count].clip(0) / (variances.sum() or 1)
        return cls(means, _oriented(vectors[:count]) / scales, shares)

    def project(self, columns: Sequence[Array]) -> Array:
        """The rows' positions along each direction, one direction a row."""
        return np.hstack(
            [self.directions @ block for block in _centred_blocks(columns, self.means)]
        )


def _of_covariance(columns: Sequence[Array], means: Array, standardise: bool) -> _Decomposition:
    products = np.asarray(sum(block @ block.T for block in _centred_blocks(columns, means)))
    scales = _scales(products.diagonal(), len(columns[0]), means, standardise)
    variances, vectors = np.linalg.eigh(products / np.outer(scales, scales))
    return variances[::-1], vectors.T[::-1], scales


def _of_rows(columns: Sequence[Array], means: Array, standardise: bool) -> _Decomposition:
    """With more columns than rows, the covariance would be larger than the table."""
    centred = np.transpose(columns) - means
    scales = _scales((centred**2).sum(axis=0), len(centred), means, standardise)
    # Rows of zeros change nothing, and give a table of one or two rows its three directions.
    _, lengths, vectors = np.linalg.svd(np.pad(centred / scales, [(0, 2), (0, 0)]), False)
    return lengths**2, vectors, scales


def _scales(squares: Array, n_rows: int, means: Array, standardise: bool) -> Array:
    """What to divide each column by. One that varies by rounding alone gets infinity."""
    spreads = np.sqrt(squares / max(n_rows - 1, 1))
    return np.where(spreads > ROUNDING * abs(means), spreads if standardise else 1, np.inf)


def _centred_blocks(columns: Sequence[Array], means: Array) -> Iterator[Array]:
    rows = max(_BLOCK_VALUES // len(columns), _FEWEST_ROWS)
    for start in range(0, len(columns[0]), rows):
        block = np.array([values[start : start + rows] for values in columns], dtype=np.float64)
        block -= means[:, None]
        yield block


def _oriented(directions: Array) -> Array:
    """A direction's sign is arbitrary, so make its largest loading positive."""
    largest = abs(directions).round(9).argmax(axis=1, keepdims=True)
    signs: Array = np.sign(np.take_along_axis(directions, largest, axis=1))
    return directions * signs
