"""A report that leads with what the reader cares about."""

import numpy as np
import polars as pl
import pytest
from rendering import HOSTILE, Drawing, records

import polars_kmeans as pk

QUICK = {"k": 2, "n_refs": 2, "n_resamples": 5}
ROW = np.arange(300)
NEW = ROW >= 200  # of whom half leave, and a tenth of the others
CUSTOMERS = pl.DataFrame(
    {
        "tenure": np.where(NEW, 3.5, 40.5) + ROW % 7,
        "calls": np.where(NEW, 19.5, 1.5) + ROW % 3,
        "left": (ROW % np.where(NEW, 2, 10) == 0).astype(int),
        "revenue": np.where(NEW, 20.0, 50.0) + ROW % 2,
    }
)


def test_outcomes_lead_the_page_and_are_not_features():
    report = CUSTOMERS.cluster.report(outcome=["left", "revenue"], title="Who leaves?", **QUICK)
    assert list(report.model.features) == ["tenure", "calls"]
    labelled = CUSTOMERS.cluster.predict(report.model)
    assert report.outcomes.equals(labelled.cluster.outcomes("left", "revenue"))
    said = (
        "left = 1 is 50% in cluster 1 and 10% in cluster 0, against 23% overall. "
        "Cluster 1 holds 33% of all rows, and 71% of those with left = 1."
    )
    assert said in repr(report)
    page = report.to_html()
    parts = "<h1>Who leaves?", said, "<figure>", "revenue is 50 in cluster 0", "What was found"
    assert [page.index(part) for part in parts] == sorted(page.index(part) for part in parts)
    assert report.columns.filter(role="outcome")["column"].to_list() == ["left", "revenue"]
    exec(report.code, again := {"df": CUSTOMERS})
    assert again["model"].centers.equals(report.model.centers)
    assert again["report"].outcomes.equals(report.outcomes)


def test_the_chart_has_each_rate_and_its_interval_from_the_highest():
    (chart,) = CUSTOMERS.cluster.report(outcome="left", **QUICK).charts["outcomes"]
    top = records(chart, "low")[0]
    assert (top["low"], top["high"]) == pytest.approx((0.4038, 0.5962), abs=1e-4)  # 50 of 100
    upper, lower = sorted(Drawing(chart).marks("rect"), key=lambda bar: bar["y"])
    assert upper["width"] == pytest.approx(5 * lower["width"])


@pytest.mark.parametrize("columns", [pl.all(), ["tenure", "calls", "revenue"]])
def test_the_source_of_an_outcome_is_no_feature_even_if_selected(columns):
    rich = (pl.col("revenue") > 30).alias("rich")
    report = CUSTOMERS.cluster.report(columns, outcome=rich, exclude="left", **QUICK)
    assert list(report.model.features) == ["tenure", "calls"]
    assert "rich is 100% in cluster 0" in repr(report)
    assert "left" in report.profile["column"]


def test_chance_is_not_told_as_a_difference():
    frame = CUSTOMERS.with_columns(left=ROW % 7 == 0)
    assert "no clear difference" in repr(frame.cluster.report(outcome="left", **QUICK))


def test_a_model_that_was_fitted_on_the_outcome_says_so():
    report = CUSTOMERS.cluster.report(model=CUSTOMERS.cluster.fit(k=2), outcome="revenue")
    assert "formed on revenue too" in report.to_html()


def test_titles_and_outcomes_stay_text():
    frame = CUSTOMERS.with_columns(pl.col("left").replace_strict({0: "a", 1: HOSTILE}))
    report = frame.rename({"left": HOSTILE}).cluster.report(outcome=HOSTILE, title=HOSTILE, **QUICK)
    assert "<img src=x" not in report.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "nope"}, "'nope'"),
        ({"outcome": "plan"}, "more than two values"),
        ({"outcome": "unknown"}, "'unknown' has no values"),
        ({"title": 3}, "`title`"),
    ],
)
def test_bad_outcomes_and_titles(options, message):
    frame = CUSTOMERS.with_columns(plan=pl.Series([*"abc"] * 100), unknown=pl.lit(None, pl.Float64))
    with pytest.raises(pk.ClusterError, match=message):
        frame.cluster.report(**options, **QUICK)


def test_a_yes_goes_without_saying():
    frame = CUSTOMERS.with_columns(pl.col("left").replace_strict({0: "No", 1: "Yes"}))
    assert "left is 50% in cluster 1" in repr(frame.cluster.report(outcome="left", **QUICK))
