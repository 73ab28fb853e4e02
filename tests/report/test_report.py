import sys
from html import escape

import numpy as np
import polars as pl
import pytest
from rendering import HOSTILE, ODD_NAMES, Drawing

import polars_kmeans as pk

BILL = ["bill_length_mm", "bill_depth_mm"]
QUICK = {"n_refs": 5, "n_resamples": 5}
PAIRS = pl.DataFrame(
    {"a": [0, 1, 2, 10, 11, 12], "b": [1, 0, 2, 11, 12, 10], "t": [0, 0, 0, 9, 9, 9]}
)


def rerun(report, df):
    names = {"df": df}
    exec(report.code.rpartition("\n")[0], names)
    return names["model"]


def test_penguins(penguins, tmp_path):
    report = penguins.lazy().cluster.report(BILL, scale="zscore", truth="species", **QUICK)
    assert report.model.clusters["size"].to_list() == [153, 125, 64]
    assert rerun(report, penguins).centers.equals(report.model.centers)
    assert report.columns.drop("treatment").head(4).rows() == [
        ("bill_length_mm", "Float64", "clustered on", 2),
        ("bill_depth_mm", "Float64", "clustered on", 2),
        ("species", "String", "known classes", None),
        ("island", "String", "described only", None),
    ]
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in [
        "3 clusters in 342 of 344 rows",
        "missing values: 2 rows",
        "147 of 151",
        "317 of 342 rows",
    ]:
        assert text in page
    assert "Lowest bill_length_mm (38.8, against 43.9 overall)" in repr(report)
    assert len(page) < 2_000_000
    assert escape(page) in report._repr_html_()


def test_numeric_classes_and_old_labels_are_not_features():
    report = PAIRS.with_columns(cluster=7).cluster.report(k=2, truth="t", **QUICK)
    assert list(report.model.features) == ["a", "b"]
    assert report.confusion.accuracy == 1


@pytest.mark.parametrize(
    ("columns", "k"), [(["a"], 2), (["a", "b"], 1), (["a", "kind"], 2), (["vector"], 2)]
)
def test_every_chart_draws_whatever_the_features(columns, k):
    df = PAIRS.with_columns(kind=pl.col("a") > 5, vector=pl.concat_arr("a", "b"))
    report = df.cluster.report(columns, k=k, scale="none", **QUICK)
    for chart in (chart for section in report.charts.values() for chart in section):
        drawing = Drawing(chart)
        assert drawing.marks("symbol") or drawing.marks("rect")
    assert f"k = {k} was given" in report.to_html()


def test_odd_names_stay_text_and_reproduce():
    df = pl.DataFrame(dict.fromkeys(ODD_NAMES, PAIRS["a"]) | {"t": [HOSTILE] * 3 + ["b"] * 3})
    report = df.cluster.report(k=2, truth="t", **QUICK)
    assert list(rerun(report, df).features) == ODD_NAMES
    assert "<img src=x" not in report.to_html()


def test_a_warning_is_given_once_and_shown_on_the_page():
    with pytest.warns(pk.ClusterWarning) as caught:
        report = PAIRS.with_columns(e=pl.lit([0.5, 1.0])).cluster.report(k=2, **QUICK)
    messages = [str(warning.message) for warning in caught]
    assert list(report.warnings) == messages == list(dict.fromkeys(messages))
    assert '<p class="warning">' in report.to_html().partition("For the analyst")[2]


def test_a_missing_export_package(monkeypatch, tmp_path):
    report = PAIRS.cluster.report("a", "b", k=2, **QUICK)
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.raises(pk.ClusterError, match=r"polars-kmeans\[export\]"):
        report.save(tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"k": 1001}, {"truth": "nope"}, {"by": "t"}, {"colour": 1}]
)
def test_bad_arguments(options):
    with pytest.raises(pk.ClusterError, match=next(iter(options))):
        PAIRS.cluster.report("a", "b", **options)


def test_clusters_of_logarithms_are_described_in_the_columns_own_units(penguins):
    logs = pl.col("bill_length_mm", "body_mass_g").log()
    report = penguins.cluster.report(logs, k=2, scale="zscore", n_refs=5, n_resamples=2)
    overall = report.profile.filter(column="body_mass_g")["overall"]
    assert overall.to_list() == pytest.approx([penguins["body_mass_g"].mean()] * 2)
    with pytest.raises(NameError, match="columns"):  # rather than fit the plain columns
        exec(report.code, {"df": penguins})
    again = {"df": penguins, "columns": logs}
    exec(report.code, again)
    assert again["model"].wcss == report.model.wcss


def test_a_feature_computed_from_a_list_is_described_as_computed():
    frame = pl.DataFrame({"items": [[1] * n for n in (1, 2, 3, 11, 12)]})
    report = frame.cluster.report(pl.col("items").list.len(), k=2, n_refs=5, n_resamples=2)
    assert report.profile["mean"].to_list() == [2, 11.5]


def test_a_report_is_not_saved_under_the_name_of_another_format(tmp_path):
    with pytest.raises(pk.ClusterError, match="is HTML"):
        PAIRS.cluster.report(k=2, **QUICK).save(tmp_path / "report.pdf")


@pytest.mark.parametrize("outliers", [{}, {"outliers": "auto"}])
def test_a_report_has_the_model_that_fit_gives(outliers):
    a = np.random.default_rng(0).normal(size=201) + 8 * (np.arange(201) < 84)
    frame = pl.DataFrame({"a": [*a[:-1], 1e6]})
    options = {"k": 2, "algorithm": "lloyd", "scale": "zscore", **outliers}
    sizes = frame.cluster.report(**options, **QUICK).model.clusters["size"]
    assert sizes.equals(frame.cluster.fit(**options).clusters["size"])
    assert (sizes.min() > 1) == bool(outliers)
