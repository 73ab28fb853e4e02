"""A whole analysis, and the one self-contained page that tells it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from polars_kmeans._compare.confusion import Confusion, confusion
from polars_kmeans._data import progress
from polars_kmeans._describe.outcomes import outcomes
from polars_kmeans._describe.profile import group_profile
from polars_kmeans._features.select import Columns
from polars_kmeans._model.file import write_whole
from polars_kmeans._report.analysis import LARGEST_COMPARED_K, Analysis, Request, analyse
from polars_kmeans._report.findings import Findings, findings, handling, treatment_lines, verdict
from polars_kmeans._report.sentences import Description, Outcome, descriptions, outcomes_told
from polars_kmeans._rules.find import find_rules
from polars_kmeans._rules.rules import Rules
from polars_kmeans.errors import ClusterError, ClusterWarning, listed, plural, result, warn

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart
    from polars_kmeans._choose_k.choice import KChoice
    from polars_kmeans._model.model import KMeansModel

_CLEARLY_BETTER = 0.05  # of the rows: worth reading twice the rules for


@result
class Report:
    """What was found, how far to trust it, and how it was done. Notebooks show its page.

    Attributes
    ----------
    title
        The heading of the page.
    model
        The fit, or None for a report on a `label` column.
    choice
        The evidence on k, or None if the clusters were given, or their k was given and is large.
    clusters
        Each `cluster`'s `rows` and `share`, its `sentence` on the features and `also` on other
        columns, its mean `silhouette`, its `jaccard` index, and the `verdict` on its stability.
    outcomes, keywords, profile, examples, rules, stability, sensitivity
        The results of the verbs with those names, or None where one does not apply.
    confusion
        The comparison with `truth`, if that was given.
    columns
        Each `column` of the input: its `type`, its `role`, the values `missing` if it was used,
        and its `treatment`.
    settings
        The options that were given, as text.
    warnings
        What the analysis warned of.
    charts
        The Altair charts of each section.
    code
        Python that reproduces the clusters.
    """

    title: str
    model: KMeansModel | None
    choice: KChoice | None
    clusters: pl.DataFrame
    outcomes: pl.DataFrame | None
    keywords: pl.DataFrame | None
    profile: pl.DataFrame
    examples: pl.DataFrame
    rules: Rules | None
    stability: pl.DataFrame | None
    sensitivity: pl.DataFrame | None
    confusion: Confusion | None
    columns: pl.DataFrame
    settings: dict[str, str]
    warnings: tuple[str, ...]
    charts: dict[str, list[Chart]]
    code: str
    _findings: Findings
    _descriptions: list[Description]
    _outcomes: list[Outcome]
    _features: list[str]
    _handling: list[str]
    _meanings: list[str]
    _weights: str | None

    def save(self, path: str | Path) -> None:
        """Write the page as one HTML file that needs no network."""
        if (suffix := Path(path).suffix.lower()) in (".pdf", ".png", ".svg", ".docx"):
            raise ClusterError(f"A report is HTML, not {suffix}. Save it as .html, and print that.")
        write_whole(path, self.to_html())

    def to_html(self) -> str:
        """The page, with its scripts and data inline. It needs the `export` extra."""
        import jinja2

        from polars_kmeans._charts.channels import Palette

        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return templates.get_template("report.html.jinja").render(
            vars(self),
            scripts=_chart_scripts(),
            plural=plural,
            listed=listed,
            treatments=treatment_lines(self.columns),
            color_of=Palette.of(self.clusters["cluster"], "cluster").color_of,
        )

    def __repr__(self) -> str:
        lines = [
            f"  {cluster}: {plural(rows, 'row')}. {sentence}"
            for cluster, rows, sentence in self.clusters["cluster", "rows", "sentence"].iter_rows()
        ]
        head = [] if self.title == self._findings.subject else [self.title]
        head.append(f"{self._findings.subject}. {self._findings.headline}")
        head += [outcome.summary for outcome in self._outcomes]
        more = ["  ..."] if len(lines) > 10 else []
        return "\n".join([*head, *lines[:10], *more, "Write the page with .save('report.html')."])

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles and scripts stay apart from the notebook's.
        return (
            f'<iframe title="Cluster report" srcdoc="{escape(self.to_html())}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )


def _chart_scripts() -> str:
    """Vega, Vega-Lite and Vega-Embed, as the text of one script element."""
    try:
        import vl_convert
    except ImportError as error:
        raise ClusterError(
            "A report's page needs the package vl-convert-python, which is not installed. "
            "Install the `export` extra: pip install 'polars-kmeans[export]'."
        ) from error
    return _bundle(vl_convert.javascript_bundle)


@cache
def _bundle(build: Callable[..., str]) -> str:
    """Building it takes a second."""
    return build(None).replace("</script", r"<\/script")


def report(frame: pl.LazyFrame, selected: Columns, **given: Any) -> Report:
    """The verb `report`, with the arguments that differ from their defaults."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ClusterWarning)
        request = Request.of(frame, selected, given)
        with progress.shown(request.options.progress):
            finished = _report(analyse(frame.collect(), request), caught)
    for message, category in _distinct(caught):
        warn(message, category)
    return finished


def _distinct(caught: list[warnings.WarningMessage]) -> list[tuple[str, type[Warning]]]:
    """Each warning once, though several fits gave it."""
    return [*dict.fromkeys((str(each.message), each.category) for each in caught)]


def _report(found: Analysis, caught: list[warnings.WarningMessage]) -> Report:
    from polars_kmeans._report.figures import outcome_chart, report_charts

    request, described = found.request, descriptions(found)
    clusters = _cluster_table(found, described)
    compared = None if request.truth is None else confusion(found.labelled, request.truth)
    head, told = findings(found, clusters), outcomes_told(found)
    captions = [each.caption for each in described]
    charts = {
        "outcomes": [outcome_chart(outcome, captions, found.label) for outcome in told],
        **report_charts(found),
        "confusion": [compared.plot()] if compared else [],
    }
    return Report(
        title=request.given.get("title") or head.subject,
        model=found.model,
        choice=found.choice,
        clusters=clusters,
        outcomes=outcomes(found.labelled, (*request.outcomes.values(),)) if told else None,
        keywords=found.keywords,
        profile=group_profile(found.described).drop("statistic"),
        examples=found.examples,
        rules=_rules(found, len(clusters)),
        stability=found.stability,
        sensitivity=found.sensitivity,
        confusion=compared,
        columns=found.columns,
        settings={name: _written(name, value) for name, value in request.given.items()},
        charts=charts,
        code=_reproduction(found),
        _findings=head,
        _outcomes=told,
        _features=_by_importance(found),
        _descriptions=described,
        _handling=[*handling(found)],
        _meanings=_meanings(found),
        _weights=found.weights,
        # Last, as the work above may warn too.
        warnings=tuple(text for text, kind in _distinct(caught) if kind is ClusterWarning),
    )


def _cluster_table(found: Analysis, described: list[Description]) -> pl.DataFrame:
    labels = found.labels
    scored = pl.DataFrame({"of": found.frame.get_column(found.label), "width": found.silhouettes})
    widths = dict(scored.group_by("of").mean().rows())
    jaccards = {} if found.stability is None else dict(found.stability["cluster", "jaccard"].rows())
    table = {
        "cluster": labels.levels,
        "rows": labels.counts[:-1],
        "share": labels.sizes / labels.sizes.sum(),
        "sentence": [each.sentence for each in described],
        "also": [each.second_sentence for each in described],
        "silhouette": pl.Series(map(widths.get, labels.levels), dtype=pl.Float64),
        "jaccard": pl.Series(map(jaccards.get, labels.levels), dtype=pl.Float64),
    }
    return pl.DataFrame(table).with_columns(verdict=verdict(found.stability))


def _by_importance(found: Analysis) -> list[str]:
    """The features, from the one in which the clusters differ most."""
    if found.own_profile is None or found.curves or found.embedding is not None:
        return [*found.features]
    ranked = found.own_profile.sort(
        pl.col("explained").round(9), descending=True, maintain_order=True
    )
    return [*dict.fromkeys([*ranked["column"], *found.features])]


def _meanings(found: Analysis) -> list[str]:
    """What a reader needs to know of the steps that prepared the columns."""
    done = (each for own in found.recipe.treatments().values() for each in own)
    return [*dict.fromkeys(each.meaning for each in done if each.meaning)]


def _rules(found: Analysis, k: int) -> Rules | None:
    """One rule a cluster, unless more do clearly better. None for many clusters, or for vectors."""
    has_vectors = any(values.dtype.is_nested() for values in found.fitted.columns)
    if has_vectors or not 1 < k <= LARGEST_COMPARED_K:
        return None
    named, weights = (*found.familiar_features.values(),), found.weights
    rules = partial(find_rules, found.frame.lazy(), named, found.label, weights=weights)
    with warnings.catch_warnings(action="ignore", category=ClusterWarning):  # the page shows it
        few = rules(max_leaves=k)
        more = rules() if few.agreement < 1 - _CLEARLY_BETTER else few
    return more if more.agreement > few.agreement + _CLEARLY_BETTER else few


def _reproduction(found: Analysis) -> str:
    """A script that expects the data in `df`."""
    request, columns = found.request, ["columns"]
    lines = ["import polars as pl", "import polars_kmeans", ""]
    lines.append(f"# df is the table that was analysed. Polars was version {pl.__version__}.")
    if request.model is not None:
        columns = []
    elif found.recipe.computed:
        lines.append("# columns holds the names and expressions that the report was given.")
    else:
        lines.append(f"columns = {[*found.features]!r}")
    if found.model is not None:
        if request.model is None:
            lines.append("model = " + _call("fit", columns, {"k": found.model.k} | request.fitting))
        lines.append("labelled = df.cluster.predict(model)")
    return "\n".join([*lines, "report = " + _call("report", columns, request.given)])


def _call(verb: str, positional: list[str], options: Mapping[str, object]) -> str:
    named = [f"{name}={_written(name, value)}" for name, value in options.items()]
    return f"df.cluster.{verb}({', '.join(positional + named)})"


def _written(name: str, value: object) -> str:
    """An option as Python source. One that has none, such as a model, is left to a variable."""
    if isinstance(value, np.generic):
        value = value.item()
    is_literal = isinstance(value, str | int | float | list | tuple | dict | None)
    return repr(value) if is_literal else name
