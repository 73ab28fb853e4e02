"""Each guess about a column of numbers, beside the innocent look-alike that it must leave alone."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import polars_kmeans as pk

TRUTH = np.repeat(range(3), 200)
CUSTOMERS = "data/customers.csv"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def found(frame, truth=TRUTH, **options):
    labels = frame.cluster.kmeans(k=len({*truth}), **options)["cluster"]
    return adjusted_rand_score(truth, labels.fill_null(-1)) > 0.9


def treatments(frame, **options):
    return dict(frame.cluster.fit(k=3, **options).preparation.select("column", "treatment").rows())


def erased(frame, **options):
    return {name for name, words in treatments(frame, **options).items() if "missing" in words}


def shoppers(rng):
    return pl.DataFrame(
        {
            "age": rng.normal(np.take([28, 45, 62], TRUTH), 5),
            "items": rng.normal(np.take([4, 12, 7], TRUTH), 1.5).clip(0.1),
            "value": rng.normal(np.take([60, 110, 160], TRUTH), 18),
        }
    )


def ratings(rng, top=5):
    means = 1 + (top - 1) * np.array(
        [[0, 0, 0.5, 0.5, 1, 1], [1, 1, 0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1, 0, 0]]
    )
    values = rng.normal(means[TRUTH], top / 8).round().clip(1, top).astype(int)
    return pl.DataFrame(values, [f"q{j}" for j in range(6)])


def spoiled(frame, rng, share, codes):
    """The frame with codes in some cells, and with nulls in their place."""
    hits = {name: pl.Series(rng.random(frame.height) < share) for name in frame.columns}
    coded = [
        pl.when(hit).then(pl.Series(rng.choice(codes, frame.height))).otherwise(name).alias(name)
        for name, hit in hits.items()
    ]
    return frame.select(coded), frame.select(pl.when(~hit).then(name) for name, hit in hits.items())


@pytest.mark.parametrize("codes", [[98, 99], [77, 88], [998, 999], [-1, -3], [8, 9], [97, 98, 99]])
def test_refusal_codes_in_ratings_are_missing(fit, rng, codes):
    coded, with_nulls = spoiled(ratings(rng), rng, 0.04, codes)
    labels = coded.cluster.predict(fit(coded, k=3))["cluster"]
    assert labels.equals(with_nulls.cluster.kmeans(k=3)["cluster"])
    assert adjusted_rand_score(TRUTH, labels.fill_null(-1)) > 0.9


def test_one_skipped_step_after_ratings_makes_a_code(rng):
    coded = spoiled(ratings(rng, top=7), rng, 0.04, [9])[0]
    assert erased(coded) == {*coded.columns}


def test_counts_may_skip_a_step(rng):
    assert not erased(spoiled(ratings(rng, top=8) - 1, rng, 0.01, [9])[0])


def test_a_code_that_other_columns_repeat_is_missing_in_a_single_row(rng):
    frame = spoiled(ratings(rng), rng, 0.04, [99])[0].with_columns(
        q5=ratings(rng)["q5"].scatter(0, 99)
    )
    assert erased(frame) == {*frame.columns}


@pytest.mark.parametrize("scale", [(1, 9), (0, 10), (-2, 2), (-1, 1), (-3, 3), (90, 99)])
def test_the_ends_of_a_scale_are_no_codes(rng, scale):
    assert not erased(pl.DataFrame(rng.integers(scale[0], scale[1] + 1, (600, 4))))


def test_a_scale_without_a_middle_has_no_codes(rng):
    assert not erased(pl.DataFrame(rng.choice([-2, -1, 1, 2], (600, 4), p=[0.1, 0.1, 0.4, 0.4])))


@pytest.mark.parametrize("columns", [["age"], ["age", "items", "value"]])
def test_minus_one_among_positive_measurements_is_missing(rng, columns):
    frame = shoppers(rng)
    coded, with_nulls = (
        frame.with_columns(each) for each in spoiled(frame[columns], rng, 0.05, [-1])
    )
    assert erased(coded) == {*columns}
    assert coded.cluster.kmeans(k=3)["cluster"].equals(with_nulls.cluster.kmeans(k=3)["cluster"])


def test_small_negative_numbers_that_continue_a_column_are_real(rng):
    frame = shoppers(rng).with_columns(
        celsius=rng.normal(8, 4, 600).round().clip(-3), floor=rng.integers(-1, 30, 600)
    )
    assert not erased(frame)


@pytest.mark.parametrize("west", [-74.0, -0.1])
def test_the_origin_is_no_place(rng, west):
    places = np.array([(51.5, west), (51.6, west + 0.2), (51.4, west + 0.25)])[TRUTH]
    places += rng.normal(0, 0.015, places.shape)
    places[lost := rng.random(600) < 0.03] = 0
    labels = pl.DataFrame(places, ["lat", "lon"]).cluster.kmeans(k=3)["cluster"]
    assert labels.is_null().to_list() == lost.tolist()
    assert adjusted_rand_score(TRUTH[~lost], labels.drop_nulls()) > 0.9


def test_zero_is_real_in_other_columns_and_on_the_equator(rng):
    assert not erased(shoppers(rng).with_columns(fee=np.where(TRUTH, rng.normal(500, 9, 600), 0)))
    assert not erased(pl.DataFrame(rng.normal(0, 3, (600, 2)).round(), ["lat", "lon"]))


def test_a_price_list_is_real(rng):
    prices = np.take([9, 19, 99], TRUTH)
    frame = shoppers(rng).with_columns(price=prices, earlier_price=prices)
    assert not erased(frame)
    assert found(frame)


def test_a_cap_is_real(rng):
    frame = shoppers(rng).with_columns(credit=np.where(TRUTH == 2, 5000, rng.uniform(0, 900, 600)))
    assert not erased(frame)
    assert found(frame)


def test_a_common_999_is_kept_with_one_warning(rng):
    truth = np.repeat(range(3), [240, 180, 180])
    days = np.where(truth == 0, 999, rng.normal(np.take([0, 20, 60], truth), 6).round())
    frame = pl.DataFrame({"days": days, "spend": rng.normal(np.take([10, 50, 90], truth), 7)})
    with pytest.warns(pk.ClusterWarning, match=r"999 in 'days'.*missing_values=") as warned:
        assert found(frame, truth)
    assert len(warned) == 1
    assert not erased(frame, missing_values={"days": []})
    assert erased(frame, missing_values={"days": [999]}) == {"days"}


def test_a_code_in_one_column_is_missing_if_its_rows_are_like_the_others(rng):
    frame = shoppers(rng)
    assert erased(frame.with_columns(spoiled(frame[["age"]], rng, 0.05, [999])[0])) == {"age"}


def test_a_rare_code_in_a_long_table_is_missing(rng):
    values = rng.normal(size=(100_000, 2))
    values[[5, 70_000], 0] = -999
    assert erased(pl.DataFrame(values, ["a", "b"])) == {"a"}


def test_a_far_repeated_date_is_missing(rng):
    days = [date(2024, 1, 1) + timedelta(int(n)) for n in rng.integers(365, size=580)]
    frame = shoppers(rng).with_columns(joined=pl.Series(days + [date(1900, 1, 1)] * 20))
    words = frame.cluster.fit(pl.all(), k=3).preparation["treatment"][-1]
    assert words.startswith("1900-01-01 taken as missing")


@pytest.mark.parametrize("scale", ["auto", "zscore", "none"])
@pytest.mark.parametrize("code", [0, 6, -7.5])
def test_listed_codes_hold_under_any_scale_and_once_saved(fit, rng, tmp_path, scale, code):
    coded, with_nulls = spoiled(ratings(rng), rng, 0.04, [code])
    fit(coded, k=3, scale=scale, missing_values=[code]).save(tmp_path / "model.json")
    model = pk.KMeansModel.load(tmp_path / "model.json")
    expected = with_nulls.cluster.kmeans(k=3, scale=scale)["cluster"]
    assert coded.cluster.predict(model)["cluster"].equals(expected)
    assert coded.cluster.kmeans(init=model)["cluster"].equals(expected)


def test_a_listed_code_that_the_training_rows_lack_is_kept_for_new_ones(rng):
    frame = ratings(rng)
    model = frame.cluster.fit(k=3, missing_values=[-1])
    coded, with_nulls = spoiled(frame, rng, 0.1, [-1])
    assert coded.cluster.predict(model)["cluster"].equals(
        with_nulls.cluster.predict(model)["cluster"]
    )


def test_listing_codes_ends_the_guessing_for_those_columns(rng):
    coded = spoiled(ratings(rng), rng, 0.04, [99])[0]
    assert not erased(coded, missing_values=[])
    assert erased(coded, missing_values={"q0": []}) == {*coded.columns} - {"q0"}


def test_listed_codes_in_groups(rng):
    coded, with_nulls = spoiled(ratings(rng), rng, 0.04, [0])
    shop = pl.int_range(600).mod(2).alias("shop")
    labels = coded.with_columns(shop).cluster.kmeans(k=3, by="shop", missing_values=[0])["cluster"]
    assert labels.equals(with_nulls.with_columns(shop).cluster.kmeans(k=3, by="shop")["cluster"])


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (-1, "Use a list"),
        ("NA", "Use a list"),
        ({"q0": 99}, "Use a list"),
        ([[1]], "Use a list"),
        ({"absent": [1]}, "names 'absent'"),
        ({"q0": ["NA"]}, "'q0' cannot hold"),
        (["9"], "no feature can hold"),
        ([1, 2, 3, 4, 5], "No row is usable"),
    ],
)
def test_bad_codes_are_refused(rng, codes, message):
    with pytest.raises(pk.ClusterError, match=message):
        ratings(rng).cluster.fit(k=3, missing_values=codes)


def test_a_typo_does_not_decide_a_label(beside_the_data, tmp_path):
    customers = pl.read_csv(CUSTOMERS)
    customers.cluster.fit(k=3).save(tmp_path / "model.json")
    model = pk.KMeansModel.load(tmp_path / "model.json")
    lapsed = model.centers["days_since"].arg_max()
    for labelled in (
        customers.cluster.kmeans(k=3, flag_outliers=True),
        customers.cluster.predict(model, flag_outliers=True),
    ):
        typo = labelled.filter(customer_id=328278)
        assert typo.select("cluster", "cluster_outlier").row(0) == (lapsed, True)


def test_a_value_that_is_only_beyond_the_fitted_range_is_not_moved():
    model = pl.DataFrame({"x": [0, 1, 2, 10, 11]}).cluster.fit(k=2)
    new = pl.DataFrame({"x": [40, 50]}).cluster.predict(model, distance=True, flag_outliers=True)
    assert new.rows() == [(40, 1, 29.5, False), (50, 1, 0.5, True)]


def test_ratings_on_two_scales_do_not_share_one(rng):
    telling = np.array([[1, 1, 2, 3, 3], [2, 3, 3, 1, 2], [3, 2, 1, 2, 1]])[TRUTH]
    telling = rng.normal(telling, 0.35).round().clip(1, 3)
    assert found(pl.DataFrame(np.hstack([rng.integers(1, 11, (600, 6)), telling])))


def test_ratings_and_pixels_on_one_scale_stay_on_it(rng):
    pixels = rng.integers(0, 17, (600, 8))
    pixels[:, 1] = 3 * (rng.random(600) < 0.02)
    for frame in (ratings(rng), pl.DataFrame(pixels)):
        assert frame.cluster.fit(k=3).wcss == frame.cluster.fit(k=3, scale="none").wcss


def test_ratings_get_no_logarithm_and_counts_do(rng):
    frame = pl.DataFrame(
        {
            "age": rng.integers(18, 90, 600),
            "lopsided": rng.choice([1, 2, 3, 4], 600, p=[0.6, 0.2, 0.1, 0.1]),
            "bell": rng.normal(4.2, 1.2, 600).round().clip(1, 8),
            "claims": rng.geometric(0.5, 600).clip(1, 9) - 1,
            "orders": rng.lognormal(1, 1, 600).round(),
        }
    )
    words = treatments(frame)
    assert words.pop("orders") == words.pop("claims") == "logarithm, standardised"
    assert {*words.values()} == {"standardised"}


@pytest.mark.parametrize("as_shares", [False, True])
def test_a_department_with_five_buyers_gets_no_cluster(rng, as_shares):
    spend = np.zeros((600, 9))
    spend[:, :3] = rng.lognormal(np.array([[5, 3, 3], [3, 5, 3], [3, 3, 5]])[TRUTH], 0.4)
    for j in range(3, 9):
        spend[rng.choice(600, 5, replace=False), j] = rng.lognormal(3, 1, 5)
    frame = pl.DataFrame(spend / spend.sum(axis=1, keepdims=True) if as_shares else spend)
    assert found(frame)
    assert frame.cluster.fit(k=5).clusters["size"].min() > 50
    assert "most rows have one value" in treatments(frame)["column_8"]


def test_a_column_that_a_whole_segment_fills_is_not_rare(rng):
    frame = shoppers(rng).with_columns(loan=np.where(TRUTH == 0, rng.normal(900, 90, 600), 0))
    assert treatments(frame)["loan"].endswith("standardised")


def test_listed_texts_and_numbers_each_apply_to_their_own_kind_of_column(rng):
    coded, with_nulls = spoiled(ratings(rng), rng, 0.04, [0])
    plan = pl.Series("plan", np.where(rng.random(600) < 0.1, "Refused", np.take([*"abc"], TRUTH)))
    labels = coded.with_columns(plan).cluster.kmeans(pl.all(), k=3, missing_values=[0, "Refused"])
    expected = with_nulls.with_columns(plan.replace("Refused", None)).cluster.kmeans(pl.all(), k=3)
    assert labels["cluster"].equals(expected["cluster"])


@pytest.mark.parametrize(("n_tailed", "n_even", "n_logarithms"), [(3, 9, 0), (9, 3, 12), (1, 2, 1)])
def test_many_columns_with_like_ranges_all_get_a_logarithm_or_none(
    rng, n_tailed, n_even, n_logarithms
):
    values = np.hstack([rng.random((600, n_tailed)) ** 4, rng.random((600, n_even))]) * 50
    said = treatments(pl.DataFrame(values)).values()
    assert sum("logarithm" in words for words in said) == n_logarithms
