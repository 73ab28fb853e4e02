"""The models of all groups in one space, so that one formula serves them all.

Groups that were fitted apart may differ in their levels, steps and number of clusters.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, get_args

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._features.encode import Encoding
from polars_kmeans._model.fitted import Fitted
from polars_kmeans._prepare.steps import Circle, Globe, Step

Dimension = tuple[str, str | int | None]  # a feature, and a level, an element or its sine
Identity = tuple[type[Step], tuple[str, ...]]  # a kind of step, and the features that it wraps

_WRAPPED = "column", "latitude", "longitude"
_AXES = {"values": "d.", "radius": "", "start": "", "matrix": "dd", "slopes": "dd"}  # others: "d"


class Pooled:
    """Arrays are indexed by group. Where a group lacks a step, its numbers for it are 0."""

    def __init__(self, runs: Sequence[Fitted]) -> None:
        self.runs, self.starts = runs, np.cumsum([0, *(len(run.centers) for run in runs)])
        self.k = max(run.centers.shape[1] for run in runs)
        self._own_steps = [*map(_identified, runs)]
        found = dict.fromkeys(identity for steps in self._own_steps for identity in steps)
        self._identities = sorted(found, key=lambda identity: get_args(Step).index(identity[0]))
        dimensions = _dimensions(self.encoding, self._identities)
        self._places = {dimension: place for place, dimension in enumerate(dimensions)}
        self.width = len(dimensions)

    @cached_property
    def encoding(self) -> Encoding:
        """Each category has the levels of all groups."""
        encodings = [run.recipe.encoding for run in self.runs]
        features = (
            replace(same[0], levels=tuple(sorted({level for f in same for level in f.levels})))
            for same in zip(*(encoding.features for encoding in encodings), strict=True)
        )
        return replace(encodings[0], features=tuple(features))

    @property
    def origins(self) -> Array:
        """By feature, as whole numbers of any size."""
        by_run = [[feature.origin for feature in run.recipe.encoding.features] for run in self.runs]
        return np.array(by_run, object).repeat(np.diff(self.starts), axis=0)

    @cached_property
    def present(self) -> Array:
        """Which dimensions each group has."""
        return self.gathered(lambda run: np.ones_like(run.centers[:, 0]), "d") > 0

    @cached_property
    def steps(self) -> list[Step]:
        return [*map(self._step, self._identities)]

    def has(self, kind: type[Step]) -> bool:
        return any(identity[0] is kind for identity in self._identities)

    def ranked(self, field: str) -> Array:
        """A value for each cluster, in the order that decides ties."""
        return self.gathered(
            lambda run: np.take_along_axis(getattr(run, field), run.precedence, axis=1), "."
        )

    def gathered(self, read: Callable[[Fitted], Array], axes: str) -> Array:
        """An array of each run as one. Its other `axes` are dimensions ("d") or lists (".")."""
        return self._joined(dict(enumerate(map(read, self.runs))), axes)

    def _joined(self, arrays: dict[int, Array], axes: str) -> Array:
        longest = np.max([array.shape for array in arrays.values()], axis=0)[1:]
        shape = (self.width if axis == "d" else n for axis, n in zip(axes, longest, strict=True))
        whole = np.zeros((self.starts[-1], *shape))
        for i, array in arrays.items():
            own = zip(axes, array.shape[1:], strict=True)
            places = (self._own_places[i][:n] if axis == "d" else range(n) for axis, n in own)
            whole[np.ix_(range(*self.starts[i : i + 2]), *places)] = array
        return whole

    @cached_property
    def _own_places(self) -> list[list[int]]:
        """Where each run's dimensions lie."""
        own = map(_dimensions, (run.recipe.encoding for run in self.runs), self._own_steps)
        return [[self._places[dimension] for dimension in dimensions] for dimensions in own]

    def _step(self, identity: Identity) -> Step:
        steps = {i: own[identity] for i, own in enumerate(self._own_steps) if identity in own}
        i, step = next(iter(steps.items()))
        changes: dict[str, Any] = {}
        for name, value in vars(step).items():
            if name in _WRAPPED:
                changes[name] = self._own_places[i][value]
            elif isinstance(value, np.ndarray):
                arrays = dict(zip(steps, map(attrgetter(name), steps.values()), strict=True))
                changes[name] = self._joined(arrays, _AXES.get(name, "d"))
        return replace(step, **changes)


def _identified(run: Fitted) -> dict[Identity, Step]:
    def wrapped(step: Step) -> tuple[str, ...]:
        columns = (value for name, value in vars(step).items() if name in _WRAPPED)
        return tuple(run.recipe.encoding.owners[j].name for j in columns)

    return {(type(step), wrapped(step)): step for step in run.recipe.steps}


def _dimensions(encoding: Encoding, steps: Iterable[Identity]) -> list[Dimension]:
    parts = ((f.name, part) for f in encoding.features for part in f.levels or range(f.size))
    return [*parts, *((names[0], None) for kind, names in steps if kind in (Circle, Globe))]
