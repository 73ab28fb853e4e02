"""A whole analysis, and the one self-contained page that tells it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_kmeans._model.file import write_whole
from polars_kmeans.errors import ClusterError, listed, plural, result

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart
    from polars_kmeans._choose_k.choice import KChoice
    from polars_kmeans._compare.confusion import Confusion
    from polars_kmeans._model.model import KMeansModel
    from polars_kmeans._rules.rules import Rules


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
    _summary: list[str]
    _page: dict[str, Any]  # what only the template needs

    def save(self, path: str | Path) -> None:
        """Write the page as one HTML file that needs no network."""
        if (suffix := Path(path).suffix.lower()) in (".pdf", ".png", ".svg", ".docx"):
            raise ClusterError(f"A report is HTML, not {suffix}. Save it as .html, and print that.")
        write_whole(path, self.to_html())

    def to_html(self) -> str:
        """The page, with its scripts and data inline. It needs the `export` extra."""
        import jinja2

        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = templates.get_template("report.html.jinja")
        return page.render(
            vars(self) | self._page, scripts=_chart_scripts(), plural=plural, listed=listed
        )

    def __repr__(self) -> str:
        rows = self.clusters["cluster", "rows", "sentence"].head(10).iter_rows()
        lines = [f"  {name}: {plural(count, 'row')}. {sentence}" for name, count, sentence in rows]
        if len(lines) < len(self.clusters):
            lines.append("  ...")
        return "\n".join([*self._summary, *lines, "Write the page with .save('report.html')."])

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
