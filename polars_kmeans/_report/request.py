"""What a report is asked for, checked before the long part."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import polars as pl

from polars_kmeans._choose_k.choice import MOST_DRAWS, Criteria
from polars_kmeans._data.frames import existing
from polars_kmeans._features.select import Columns
from polars_kmeans._model.model import KMeansModel
from polars_kmeans._options import Options
from polars_kmeans._view.labelled import MAX_LEVELS
from polars_kmeans.errors import ClusterError, check_count

LARGEST_COMPARED_K = 20  # a larger k is an index or a codebook, and not a finding

_CHOICE = [option.name for option in fields(Criteria)]
_OURS = "k", "model", "label", "truth", "n_resamples"
_SEARCH = "algorithm", "init", "n_init", "max_iter", "tol", "effort", "min_size", "max_size"
_WITH_MODEL = "model", "truth", "weights", "n_resamples", "seed", "progress"
_NOT_WITH_LABEL = *_CHOICE, *_SEARCH, "balanced", "k", "n_resamples"


@dataclass(frozen=True)
class Request:
    """The columns, and the arguments that differ from their defaults."""

    columns: Columns
    given: Mapping[str, Any]
    options: Options
    truth: str | None
    label: str | None
    model: KMeansModel | None
    n_resamples: int | None

    @classmethod
    def of(cls, schema: pl.Schema, columns: Columns, given: Mapping[str, Any]) -> Self:
        _check_no_fit_is_asked(given)
        truth, label, model = map(given.get, ("truth", "label", "model"))
        for name in given.keys() & {"truth", "label"}:
            existing(schema, given[name], name)
        if (count := given.get("n_resamples")) is not None:
            check_count("n_resamples", count, most=MOST_DRAWS)
        options = Options.of(given) if model is label is None else Options.of_space(given)
        request = cls(columns, given, options, truth, label, model, count and int(count))
        if isinstance(k := request.k, int) and k > MAX_LEVELS:
            raise ClusterError(
                f"A report describes at most {MAX_LEVELS:,} clusters, and `k` is {k:,}. "
                "Use `examples` to see what each holds."
            )
        return request

    @property
    def fitting(self) -> dict[str, Any]:
        """The arguments that `fit` needs to find the same clusters."""
        return {name: value for name, value in self.given.items() if name not in (*_OURS, *_CHOICE)}

    @property
    def k(self) -> int | Literal["auto", "fewest"]:
        open_ = isinstance(self.options.init, str) and not self.options.max_size
        k = self.given.get("k", "auto" if open_ else None)
        return self.options.checked_k(k)

    @property
    def criteria(self) -> Criteria | None:
        """The scores to gather. A given k is compared with its neighbours, unless it is large."""
        given = {name: self.given[name] for name in _CHOICE if name in self.given}
        if isinstance(k := self.k, str):
            return Criteria(**given)
        compared = k <= LARGEST_COMPARED_K and isinstance(self.options.init, str)
        return Criteria(**{"k_max": max(10, k + 2), **given}) if compared else None


def _check_no_fit_is_asked(given: Mapping[str, Any]) -> None:
    """An option that would change nothing must not seem to."""
    if "model" in given:
        source, idle = "model", [name for name in given if name not in _WITH_MODEL]
    else:
        source, idle = "label", [name for name in given if name in _NOT_WITH_LABEL]
    if source in given and idle:
        raise ClusterError(
            f"`{source}` gives clusters that already exist, so `{idle[0]}` would have no effect. "
            f"Leave one of the two out."
        )
