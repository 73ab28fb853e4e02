"""What all verbs share."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from inspect import signature
from typing import Generic, ParamSpec, TypeVar

from polars_kmeans._data.attach import Frame
from polars_kmeans._model.model import KMeansModel
from polars_kmeans.errors import ClusterError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_ELSEWHERE = {
    "streaming": "Use `fit(streaming=True)` or `choose_k(streaming=True)`, and then `predict`.",
    "model": "Use `predict(model)` to label rows by a model, or `init=model` to refit it.",
    "by": "Filter the frame to one group, or use `kmeans(by=)` or `fit(by=)`.",
}
_OUR_WORDS = {"n_clusters": "k", "nstart": "n_init", "random_state": "seed"}


class Verbs(Generic[Frame]):
    """Some of the verbs of `Cluster`."""

    _frame: Frame


def verb(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Answer an unknown option with the nearest valid name."""
    parameters = signature(function).parameters.values()
    known = [p.name for p in parameters if p.kind != p.VAR_POSITIONAL and p.name != "self"]
    takes_columns = any(p.kind == p.VAR_POSITIONAL for p in parameters)

    @wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for name in sorted(options.keys() - known):
            near = get_close_matches(_OUR_WORDS.get(name, name), known, 1)
            hint = f"Did you mean `{near[0]}`?" if near else f"It takes: {', '.join(known)}."
            raise ClusterError(
                f"`{function.__name__}` has no option `{name}`. {_ELSEWHERE.get(name, hint)}"
            )
        if takes_columns:
            _check_positions(function.__name__, arguments, known)
        return function(*arguments, **options)

    return checked


def _check_positions(name: str, arguments: tuple[object, ...], known: list[str]) -> None:
    """Refuse a model or a k that stands where the columns go."""
    for option, kind in (("model", KMeansModel), ("k", int)):
        if option in known and any(isinstance(each, kind) for each in arguments):
            raise ClusterError(f"`{name}` takes columns first. Pass `{option}=` by keyword.")
