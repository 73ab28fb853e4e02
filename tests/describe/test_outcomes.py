"""Rates and means by cluster. The intervals are those of statsmodels, and the quantiles SciPy's."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_kmeans as pk
from polars_kmeans._describe.outcomes import _t_quantile


def outcome(values, clusters=None, dtype=None, **options):
    frame = pl.DataFrame({"y": pl.Series(values, dtype=dtype)})
    labels = pl.Series(clusters or [0] * len(values))
    if "weights" in options:
        frame, options = frame.with_columns(w=pl.Series(options["weights"])), {"weights": "w"}
    return frame.with_columns(cluster=labels).cluster.outcomes("y", **options)


def test_rates_have_wilson_intervals_lifts_and_shares():
    table = outcome([1] * 3 + [0] * 12 + [1] * 4, [0] * 10 + [1] * 5 + [2] * 4)
    assert table.columns == ["outcome", "cluster", "rows", "mean", "low", "high", "lift", "share"]
    expected = [
        ("y", 0, 10, 0.3, 0.10779126740630104, 0.6032218525388546, 0.3 * 19 / 7, 3 / 7),
        ("y", 1, 5, 0, 0, 0.43448246478317487, 0, 0),
        ("y", 2, 4, 1, 0.5101091635454025, 1, 19 / 7, 4 / 7),
    ]
    assert table.rows() == [pytest.approx(row, abs=1e-11) for row in expected]


def test_means_have_t_intervals_and_leave_out_nulls_and_rows_without_a_label():
    values = [10, 20, 60, None, 5, 7, np.nan, 18, None, 1000]
    table = outcome(values, [0, 0, 0, 0, 1, 1, 1, 2, 3, None], pl.Float64)
    expected = [
        (3, 30, -35.72410607728426, 95.72410607728426, 1.5, 0.75),
        (2, 6, -6.706204736174694, 18.706204736174694, 0.3, 0.1),
        (1, 18, None, None, 0.9, 0.15),
        (0, None, None, None, None, 0),
    ]
    assert table[:, 2:].rows() == [pytest.approx(row, abs=1e-11) for row in expected]


def test_t_quantiles():
    found = _t_quantile(np.array([1, 1.5, 9, 100, 1e4, 1e9]))
    expected = [12.70620474, 6.01666310, 2.26215716, 1.98397152, 1.96020124, 1.95996399]
    assert found == pytest.approx(expected, rel=2e-7)


@pytest.mark.parametrize("unit", [1, 1234.5])
def test_survey_weights_count_by_their_effective_sample_size(unit):
    """The intervals were worked with SciPy, at Kish's counts of 2.419 and 1.824."""
    weights = [0.5 * unit, 2 * unit, 1.25 * unit, None]
    mean = outcome([10, 20, 60, 9], weights=weights).row(0)[2:6]
    assert mean == pytest.approx((3.75 * unit, 32, -77.8108853804, 141.8108853804))
    rate = outcome([True, False], weights=[2.5 * unit, 4.75 * unit]).row(0)[2:6]
    assert rate == pytest.approx((7.25 * unit, 2.5 / 7.25, 0.0447628396, 0.8553103832))


def test_a_weight_counts_as_copies_in_any_row_order():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "spend": rng.lognormal(size=90),
            "plan": rng.choice(["free", "paid"], 90),
            "cluster": rng.integers(3, size=90),
            "w": rng.integers(4, size=90),
        }
    )
    copies = frame[np.arange(90).repeat(frame["w"].to_numpy())].reverse()
    assert_frame_equal(
        frame.lazy().cluster.outcomes("spend", "plan", weights="w"),
        copies.cluster.outcomes("spend", "plan"),
        check_dtypes=False,
    )


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([True, True, True, False, None], None),
        ([1.0, 1.0, 1.0, 0.0, np.nan], None),
        ([1, 1, 1, 2, None], None),
        ([1, 1, 1, 0, None], pl.Decimal(5, 2)),
        (["Yes", "yes ", "YES", "No", " "], None),
        (["TRUE", "TRUE", "TRUE", "FALSE", None], pl.Categorical),
        (["yes", "yes", "yes", "no", None], pl.Enum(["no", "maybe", "yes"])),
    ],
)
def test_the_rate_is_of_true_1_or_yes_even_if_that_is_common(values, dtype):
    table = outcome(values, dtype=dtype)
    assert (table["rows"].item(), table["mean"].item()) == (4, 0.75)
    assert "level" not in table.columns


@pytest.mark.parametrize(("rare", "common"), [("Attrited", "Existing"), ("nein", "ja"), (4, 2)])
def test_otherwise_it_is_of_the_rarer_value_which_is_named(rare, common):
    table = outcome([common, common, rare, common])
    assert table.select("mean", "level").row(0) == (0.25, str(rare))


def test_y_is_yes_only_beside_n():
    assert outcome([*"YYYN"])["mean"].item() == 0.75
    assert outcome([*"YYYX"])["mean"].item() == 0.25


def test_two_prices_are_amounts():
    assert outcome([9.5, 9.5, 19.5, 9.5])["mean"].item() == 12


@pytest.mark.parametrize("never", [False, 0, "No"])
def test_an_event_that_never_happens_has_a_rate_of_0_and_no_lift(never):
    assert outcome([never] * 5).row(0)[3:] == pytest.approx((0, 0, 0.43448246478317487, None, None))


def test_all_groups_count_the_same_value():
    frame = pl.DataFrame({"shop": [*"aaabbbb"], "plan": [*"xxyyyyy"], "cluster": 0})
    table = frame.cluster.outcomes("plan", by="shop")
    assert table.select("shop", "mean", "level").rows() == [("a", 2 / 3, "x"), ("b", 0, "x")]


def test_expressions_and_awkward_names():
    frame = pl.DataFrame({"^a.*$": [1.0, 3.0], "mean": ["p", "q"], "rows": ["<b>", "<b>"]})
    table = frame.cluster.outcomes("^a.*$", pl.col("mean") == "p", label="rows")
    assert table.select("outcome", "cluster", "mean").rows() == [
        ("^a.*$", "<b>", 2),
        ("mean", "<b>", 0.5),
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["gold", "silver", "tin"], r"more than two values.*pl.col\('y'\) == 'gold'"),
        ([1.0, np.inf, 3.0], "holds an infinity"),
        ([1.0, -1e200, 3.0], "beyond 1e"),
        ([[1], [2], [3]], "Use numbers, or a column of two values"),
    ],
)
def test_what_has_no_mean_is_refused(values, message):
    with pytest.raises(pk.ClusterError, match=message):
        outcome(values)


def test_the_columns_must_be_named():
    with pytest.raises(pk.ClusterError, match="Name the columns"):
        pl.DataFrame({"y": [1], "cluster": [0]}).cluster.outcomes()
