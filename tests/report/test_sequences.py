"""Reports on measurements along a sequence, and on their look-alikes."""

import numpy as np
import polars as pl
import pytest

import polars_kmeans  # noqa: F401

QUICK = {"k": 3, "n_refs": 2, "n_resamples": 5}
HOURS = [f"{hour:02}:00" for hour in range(24)]
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def loads(sigma):
    """Three shapes, with peaks at 7, 13 and 19, in sizes that vary by a factor of exp(sigma)."""
    rng, peaks = np.random.default_rng(0), np.resize([7, 13, 19], (300, 1))
    shapes = 1 + 2 * np.exp(-((np.arange(24) - peaks) ** 2) / 8)
    return shapes * rng.lognormal(0, sigma, (300, 1)) * rng.lognormal(0, 0.05, (300, 24))


@pytest.mark.parametrize("as_array", [False, True])
def test_the_report_says_when_size_formed_the_clusters(as_array):
    frame = pl.DataFrame({"load": loads(1)}) if as_array else pl.DataFrame(loads(1), HOURS)
    by_size = frame.cluster.report(frame.columns, metric="euclidean", **QUICK)
    assert "largely in overall amount" in repr(by_size)
    assert 'metric="correlation"' in repr(by_size)
    for_reader, _, for_analyst = by_size.to_html().partition("For the analyst")
    assert "metric=" not in for_reader
    assert "cluster with metric=" in for_analyst
    by_shape = frame.cluster.report(frame.columns, metric="correlation", **QUICK)
    assert "overall amount" not in repr(by_shape)
    told = " ".join(by_shape.clusters["sentence"])
    for hour in 7, 13, 19:
        assert f"peak at {f'load[{hour}]' if as_array else HOURS[hour]}" in told
    assert len(by_shape.charts["curves"]) == 1


def test_shapes_of_one_size_get_a_curve_and_no_warning_of_size():
    report = pl.DataFrame(loads(0.05), HOURS).cluster.report(**QUICK)
    assert "can be relied on" in repr(report)
    assert len(report.charts["curves"]) == 1
    assert "07:00" not in report.charts["profile"][0].to_json()


@pytest.mark.parametrize("names", [[f"h{i}" for i in range(12)], [f"{m}_kwh" for m in MONTHS]])
def test_sequences_by_other_names(names):
    frame = pl.DataFrame(loads(0.05)[:, 6:18], names)
    assert len(frame.cluster.report(**QUICK).charts["curves"]) == 1


def test_numbered_columns_and_ratings_are_no_sequence():
    rng, names = np.random.default_rng(0), [f"q{i}" for i in range(12)]
    unordered = rng.normal(size=(200, 12)) + rng.normal(size=(200, 1))
    blocks_of_ratings = rng.integers(1, 6, (200, 2)).repeat(6, axis=1)
    for values in unordered, blocks_of_ratings:
        assert pl.DataFrame(values, names).cluster.report(**QUICK).charts["curves"] == []


def test_size_is_named_in_a_table_of_amounts_too():
    rng = np.random.default_rng(0)
    spend = rng.lognormal(0, 1, (400, 1)) * rng.lognormal(0, 0.7, (400, 6))
    report = pl.DataFrame(spend, [*"abcdef"]).cluster.report(**QUICK)
    assert "largely in overall amount" in repr(report)
    assert report.charts["curves"] == []
