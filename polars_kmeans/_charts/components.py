"""Principal components: the few directions along which many columns vary most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.floating]

_BLOCK_VALUES = 1 << 17  # a block stays in cache, and the table is never copied whole


@dataclass(frozen=True)
class Components:
    """The leading directions, one a row, and the share of the variance along each."""

    means: NDArray[np.float64]
    directions: NDArray[np.float64]
    shares: NDArray[np.float64]

    @classmethod
    def of(cls, columns: Sequence[Column], count: int, *, standardise: bool) -> Self:
        """Find the components of finite columns, as they are or as z-scores."""
        means = np.array([values.mean(dtype=np.float64) for values in columns])
        products = sum(block @ block.T for block in _centred_blocks(columns, means))
        covariance = np.asarray(products) / max(len(columns[0]) - 1, 1)
        spreads = np.sqrt(covariance.diagonal())
        varies = spreads > 1e-14 * abs(means)
        scales = np.where(varies, spreads if standardise else 1, np.inf)
        variances, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
        shares = variances[::-1][:count].clip(0) / (variances.sum() or 1)
        return cls(means, _oriented(vectors.T[::-1][:count]) / scales, shares)

    def project(self, columns: Sequence[Column]) -> NDArray[np.float64]:
        """The rows' positions along each direction, one direction a row."""
        return np.hstack(
            [self.directions @ block for block in _centred_blocks(columns, self.means)]
        )


def _centred_blocks(
    columns: Sequence[Column], means: NDArray[np.float64]
) -> Iterator[NDArray[np.float64]]:
    rows = max(_BLOCK_VALUES // len(columns), 2_048)
    for start in range(0, len(columns[0]), rows):
        block = np.array([values[start : start + rows] for values in columns], dtype=np.float64)
        block -= means[:, None]
        yield block


def _oriented(directions: NDArray[np.float64]) -> NDArray[np.float64]:
    """A direction's sign is arbitrary, so make its largest loading positive."""
    largest = abs(directions).round(9).argmax(axis=1, keepdims=True)
    signs: NDArray[np.float64] = np.sign(np.take_along_axis(directions, largest, axis=1))
    return directions * signs
