import datetime as dt
import re
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import sqlglot
from databases import ONLY_PARSED
from polars.testing import assert_frame_equal
from rendering import HOSTILE, ODD_NAMES, Drawing, visible
from samples import BILL, blobs, shuffled, table
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

import polars_kmeans as pk
from polars_kmeans._rules import find

NAN = float("nan")


def rules_of(values, labels, dtype=None, **options):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype), "cluster": labels})
    return frame.cluster.rules("x", **options)


def given_labels(rules, frame):
    return frame.select(rules.expr())["cluster"]


def mixed(seed, n=200):
    """Columns of every type with nulls, under hostile names, and labels that follow them all."""
    rng = np.random.default_rng(seed)
    u = rng.random((10, n))
    moments = pl.Series(1.6e9 + 1e8 * u[3], dtype=pl.Int64) * 10**9
    columns = [
        pl.Series(np.where(rng.random(n) < 0.1, NAN, u[0] - 0.5)),
        pl.Series((10 * u[1]).round(1), dtype=pl.Float32),
        pl.Series(np.array(["it's", 'a"b', "c\\", "", HOSTILE])[(5 * u[2]).astype(int)]),
        moments.cast(pl.Datetime("ns", ["Asia/Tokyo", None][seed % 2])),
        pl.Series(u[4] > 0.5),
        pl.Series((20 * u[5]).astype(int) - 10),
        pl.Series((900 * u[6]).astype(np.int32)).cast(pl.Date),
        pl.Series((86400 * u[7]).astype(int) * 10**9).cast(pl.Time),
        pl.Series(u[8]).cast(pl.Decimal(9, 2)),
        pl.Series(u[[9, 9]].T * [0, 1]),
    ]
    names = np.random.default_rng(seed).permutation(ODD_NAMES)
    gappy = (pl.select(pl.when(pl.Series(rng.random(n) > 0.1)).then(c)) for c in columns)
    frame = pl.DataFrame([*map(pl.Series.alias, map(pl.DataFrame.to_series, gappy), names)])
    labels = (u[rng.permutation(10)[:4]] > 0.5).sum(axis=0)
    return frame.with_columns(label=labels)


@pytest.mark.parametrize(
    ("values", "dtype", "first", "second"),
    [
        ([1.9, 3.0], None, "x <= 2.5", "x > 2.5"),
        ([-3, 40], None, "x <= 20", "x > 20"),
        ([11, 12], None, "x <= 11", "x > 11"),
        ([2**60, 2**60 + 1], None, f"x <= {2**60}", f"x > {2**60}"),
        ([1e-20, 3e-20], None, "x <= 2e-20", "x > 2e-20"),
        ([1.0, 1 + 2**-52], None, "x <= 1", "x > 1"),
        ([1.6, 1.7], pl.Float32, "x <= 1.65", "x > 1.65"),
        ([Decimal("9.99"), Decimal("10.00")], None, "x <= 9.99", "x > 9.99"),
        ([3.0, None], None, "x is not null", "x is null"),
        ([3.0, NAN], None, "x is not null", "x is null"),
        (["a", None], None, "x is not null", "x is null"),
        ([False, True], None, "x = false", "x = true"),
        ([dt.date(2020, 11, 3), dt.date(2021, 2, 7)], None, "x < 2021-01-01", "x >= 2021-01-01"),
        ([dt.time(11, 20), dt.time(12, 5)], None, "x < 12:00:00", "x >= 12:00:00"),
        ([dt.timedelta(0, 100), dt.timedelta(0, 400)], None, "x < 0:05:00", "x >= 0:05:00"),
        (
            [dt.datetime(2021, 3, 4, 10, 20), dt.datetime(2021, 3, 4, 11, 5)],
            pl.Datetime("ms"),
            "x < 2021-03-04 11:00:00",
            "x >= 2021-03-04 11:00:00",
        ),
    ],
)
def test_two_values_are_parted_at_a_round_threshold(values, dtype, first, second):
    rules = rules_of(values, [0, 1], dtype)
    assert rules.table.rows() == [(0, first, 1, 1.0), (1, second, 1, 1.0)]


def test_conditions_on_one_column_are_merged_and_nulls_join_their_cluster():
    rules = rules_of([0, 1, 9, 11, None, 30, 31], [*"aabbbcc"])
    assert rules.table["rule"].to_list() == ["x <= 5", "(5 < x <= 20 or null)", "x > 20"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum([*"edcba"])])
def test_one_rule_takes_a_set_of_levels_and_unseen_ones_join_the_rest(dtype):
    rules = rules_of([*"abcde"], [0, 1, 0, 1, 0], dtype, max_leaves=2)
    assert rules.table["rule"].to_list() == ['x not in ("b", "d")', 'x in ("b", "d")']
    assert given_labels(rules, pl.DataFrame({"x": ["d", "new", None]})).to_list() == [1, 0, None]


def test_a_rule_names_the_levels_that_pass_unless_the_others_are_fewer():
    assert rules_of(["No", "Yes"], [0, 1]).table["rule"].to_list() == ['x = "No"', 'x = "Yes"']
    rules = rules_of([*"abc"], [0, 1, 2])
    assert rules.table["rule"].to_list() == ['x = "a"', 'x = "b"', 'x = "c"']


def test_a_long_list_of_levels_is_printed_once_and_stays_whole_in_the_table():
    rules = rules_of([*"abcdefghijklmno"], [0] * 8 + [1] * 7)
    assert repr(rules).splitlines()[1:] == [
        "0: x not in list 1  (8 rows, 100% pure)",
        "1: x in list 1  (7 rows, 100% pure)",
        'List 1: "i", "j", "k", "l", "m", "n", "o".',
    ]
    assert rules.table["rule"][1] == 'x in ("i", "j", "k", "l", "m", "n", "o")'


def test_a_rule_names_no_level_that_cannot_reach_it():
    rows = [(0, level, 0) for level in "abcdefgh" * 3] + [(9, "a", 1), (9, "b", 2), (9, "c", 2)]
    rules = pl.DataFrame(rows, ["x", "kind", "cluster"], orient="row").cluster.rules("x", "kind")
    expected = ["x <= 5", 'x > 5 and kind = "a"', 'x > 5 and kind != "a"']
    assert rules.table["rule"].to_list() == expected


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ([*range(100), *range(300, 400)], "350"),
        ([*"ab"] * 50 + [*"ccde"] * 25, '"c"'),
        ([False] * 100 + [True] * 100, "true"),
        (pl.Series([*range(100), *range(300, 400)]).cast(pl.Date).to_list(), "1970-12-16"),
    ],
)
def test_a_few_nulls_are_mentioned_once(database, values, written):
    frame = pl.DataFrame({"x": [*values, None, None], "cluster": [0] * 100 + [1] * 102})
    rules = frame.cluster.rules("x")
    summary, *lines = repr(rules).splitlines()
    assert summary.endswith(f"100% of the rows their label. In x, a null counts as {written}.")
    assert not any("null" in line for line in lines)
    expected = frame["cluster"].to_list()
    assert given_labels(rules, frame).to_list() == database.labels(rules, frame) == expected


SCALE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 0, 1, 2, 2], ['x <= "Disagree"', 'x = "Neutral"', 'x >= "Agree"']),
        (
            [0, 1, 1, 1, 2],
            ['x = "Strongly disagree"', '"Disagree" <= x <= "Agree"', 'x = "Strongly agree"'],
        ),
    ],
)
def test_a_worded_rating_is_cut_in_its_order(dtype, labels, expected):
    assert rules_of(SCALE, labels, dtype).table["rule"].to_list() == expected


def test_no_answer_to_a_rating_counts_as_null(database):
    frame = pl.DataFrame({"x": [*SCALE, "Don't know", None], "cluster": [0, 0, 0, 1, 1, 1, 1]})
    rules = frame.cluster.rules("x")
    assert repr(rules).splitlines() == [
        """2 rules give 100% of the rows their label. In x, "Don't know" counts as null.""",
        '0: x <= "Neutral"  (3 rows, 100% pure)',
        '1: (x >= "Agree" or null)  (4 rows, 100% pure)',
    ]
    expected = frame["cluster"].to_list()
    assert given_labels(rules, frame).to_list() == database.labels(rules, frame) == expected


def test_by_default_categories_count_only_if_they_are_most_of_the_columns():
    frame = pl.DataFrame({"x": [0, 1, 2, 9], "a": [*"ppqq"], "cluster": [0, 0, 1, 1]})
    assert frame.cluster.rules().table["rule"][0] == "x <= 1"
    survey = frame.with_columns(x=pl.Series([0, 9, 0, 9]), b=pl.lit("r"))
    assert survey.cluster.rules().table["rule"][0] == 'a = "p"'


def test_text_with_only_some_rating_words_has_no_order():
    rules = rules_of(["Agree", "Disagree", "Pending"], [0, 1, 0], max_leaves=2)
    assert rules.table["rule"].to_list() == ['x != "Disagree"', 'x = "Disagree"']


def test_a_few_nulls_that_are_a_cluster_get_its_rule():
    rules = rules_of([*range(400), None, None], [0] * 200 + [1] * 200 + [2, 2])
    assert rules.table.row(-1) == (2, "x is null", 2, 1.0)


@pytest.mark.parametrize(("n_strays", "n_rules"), [(5, 2), (15, 3)])
def test_a_default_rule_puts_a_hundredth_of_an_average_cluster_right(n_strays, n_rules):
    labels = np.repeat([0, 1, 0], [1000 - n_strays, 1000, n_strays])
    frame = pl.DataFrame({"x": range(2000), "cluster": labels})
    assert frame.cluster.rules().table.height == n_rules


def test_a_rule_for_one_row_in_thousands_must_be_asked_for():
    values, labels = [*range(2000), 5000], [0] * 1000 + [1] * 1000 + [0]
    assert rules_of(values, labels).table.height == 2
    assert rules_of(values, labels, max_leaves=4).agreement == 1


@pytest.mark.parametrize("seed", range(6))
def test_the_table_counts_what_the_expression_gives_in_any_row_order(seed):
    frame = mixed(seed)
    rules = frame.cluster.rules(pl.all(), label="label", max_leaves=20)
    given, by_cluster = given_labels(rules, frame), rules.table.group_by("cluster")
    assert rules.agreement == pytest.approx((given == frame["label"]).mean())
    assert dict(by_cluster.agg(pl.sum("rows")).rows()) == dict(given.value_counts().rows())
    assert {*given} == {*frame["label"]}
    again = shuffled(frame)[0].lazy().cluster.rules(pl.all(), label="label", max_leaves=20)
    assert_frame_equal(again.table, rules.table, check_exact=True)


@pytest.mark.parametrize("seed", range(6))
def test_sql_gives_the_labels_of_the_expression(database, seed):
    names = pl.col("label").cast(pl.String) + "'\\"
    frame = database.storable(mixed(seed)).with_columns(names)
    rules = frame.cluster.rules(pl.all(), label="label", max_leaves=25)
    fresh = database.storable(pl.concat([mixed(seed), mixed(seed, n=300)]))
    assert database.labels(rules, fresh) == given_labels(rules, fresh).to_list()


@pytest.mark.parametrize("dialect", ONLY_PARSED)
def test_other_dialects_read_back_with_the_same_names_and_values(dialect):
    levels = ["it's", 'a"b', "c\\", "two\nlines", "`; --"]
    frame = pl.DataFrame({"a b": levels, "cluster": levels})
    (query,) = sqlglot.parse(frame.cluster.rules("a b").to_sql("rows", dialect), dialect)
    assert {each.name for each in query.find_all(sqlglot.exp.Literal)} == {*levels}
    assert {each.name for each in query.find_all(sqlglot.exp.Column)} == {"*", "a b"}


def test_three_leaves_are_the_best_that_trying_every_tree_finds(iris):
    values = iris.select(pl.selectors.numeric()).to_numpy()
    labels = table(values).cluster.kmeans(k=3, scale="zscore")["cluster"].to_numpy()
    sides = np.array([x <= cut for x in values.T for cut in np.unique(x)[:-1]])
    members = labels[:, None] == range(3)

    def kept(rows):
        return (rows.astype(float) @ members).max(axis=-1)

    best = max(
        kept(~rest) + (kept(rest & sides) + kept(rest & ~sides)).max() for rest in [*sides, *~sides]
    )
    rules = table(values).with_columns(cluster=labels).cluster.rules(max_leaves=3)
    assert rules.agreement == best / 150


@pytest.mark.parametrize("n_leaves", [10, 40])
def test_more_digits_keep_their_label_than_under_cart(n_leaves):
    values = load_digits().data
    frame = table(values).cluster.kmeans(pl.all(), k=10, scale="none")
    cart = DecisionTreeClassifier(max_leaf_nodes=n_leaves).fit(values, frame["cluster"])
    rules = frame.cluster.rules(max_leaves=n_leaves)
    assert rules.agreement > cart.score(values, frame["cluster"]) + 0.01
    assert (rules.table.height, rules.table["cluster"].n_unique()) == (n_leaves, 10)


@pytest.mark.parametrize("seed", range(5))
def test_every_cluster_has_a_rule_even_if_it_is_nowhere_the_largest(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.integers(3, size=300), 3, 4, 4]
    frame = table(rng.integers(4, size=(303, 3))).with_columns(cluster=labels)
    rules = frame.cluster.rules(max_leaves=5)
    assert rules.table["cluster"].to_list() == [0, 1, 2, 3, 4]
    assert rules.table["purity"].min() > 0


def test_a_cluster_that_the_columns_cannot_tell_apart_is_reported():
    with pytest.warns(pk.ClusterWarning, match=r"no rule for \[2\]"):
        assert rules_of([0, 0, 1, 1, 1], [0, 0, 1, 1, 2]).agreement == 0.8


def test_a_sample_finds_a_tiny_cluster_and_counts_copies(monkeypatch):
    monkeypatch.setattr(find, "SAMPLE_ROWS", 500)
    x = np.r_[np.linspace(0, 1, 20_000), [0.5] * 30_000, [9.0, 9.1]]
    frame = pl.DataFrame({"x": x, "cluster": np.repeat([0, 1, 2], [20_000, 30_000, 2])})
    rules = frame.cluster.rules()
    assert rules.agreement > 0.99
    assert rules.table.row(-1) == (2, "x > 5", 2, 1.0)
    assert repr(shuffled(frame)[0].cluster.rules()) == repr(rules)


def test_a_weight_counts_as_copies():
    frame = table(blobs(200, 3, 4, apart=1)).cluster.kmeans(k=4, scale="none")
    weights = np.random.default_rng(0).integers(4, size=200)
    weighted = frame.with_columns(w=weights).cluster.rules(weights="w")
    copied = frame[np.repeat(range(200), weights)].cluster.rules()
    assert_frame_equal(weighted.table, copied.table, check_dtypes=False)


def test_a_model_gives_the_labels_and_its_source_columns(penguins):
    model = penguins.cluster.fit(pl.col(BILL).log(), k=3)
    expected = penguins.cluster.predict(model).cluster.rules(BILL)
    stale = penguins.with_columns(cluster=0)
    assert repr(stale.cluster.rules(model=model)) == repr(expected)
    assert {*penguins.cluster.rules(model=model, label="sex").table["cluster"]} == {
        "male",
        "female",
    }


def test_a_named_model_gives_its_names_everywhere(database, penguins):
    model = penguins.cluster.fit(BILL, k=3).with_names({0: "Zoe's", 2: HOSTILE})
    rules = penguins.cluster.rules(model=model, max_leaves=3)
    assert rules.table["cluster"].to_list() == ["Zoe's", "1", HOSTILE]
    given = given_labels(rules, penguins)
    assert (given == penguins.cluster.predict(model)["cluster"]).mean() == rules.agreement
    assert database.labels(rules, penguins) == given.to_list()


@pytest.mark.parametrize(
    ("dtype", "written"), [(pl.Int32, "-99999"), (pl.Float32, "-99999"), (pl.Date, "1696-03-18")]
)
def test_a_placeholder_of_the_model_counts_as_null(database, dtype, written):
    x = np.r_[range(100), range(300, 400), [-99999] * 30]
    frame = pl.DataFrame({"x": pl.Series(x).cast(dtype), "y": np.where(x > -1, x, 350)})
    model = frame.cluster.fit("x", "y", k=2)
    rules = frame.cluster.rules("x", model=model, max_leaves=2)
    assert repr(rules).splitlines()[0] == (
        f"2 rules give 100% of the rows their label. In x, {written} counts as null."
    )
    expected = frame.cluster.predict(model)["cluster"].to_list()
    assert given_labels(rules, frame).to_list() == database.labels(rules, frame) == expected


def test_a_list_is_read_by_element(database):
    frame = pl.DataFrame({"x": [[0, 1], [0, 2], [0, 8], [0, 9]]})
    rules = frame.cluster.rules(model=frame.cluster.fit("x", k=2))
    assert rules.table["rule"].to_list() == ["x[1] <= 5", "x[1] > 5"]
    assert database.labels(rules, frame) == [0, 0, 1, 1]


def test_a_grouped_model_is_refused_with_the_remedy(penguins):
    with pytest.raises(pk.ClusterError, match=re.escape("Pass `model[key]`")):
        penguins.cluster.rules(model=penguins.cluster.fit(BILL, k=2, by="island"))


def test_labels_keep_their_type_and_order():
    names = pl.Enum(["low", "high"])
    rules = rules_of([9, 1], pl.Series(["high", "low"], dtype=names))
    assert rules.table["cluster"].to_list() == ["low", "high"]
    assert given_labels(rules, pl.DataFrame({"x": [2]})).dtype == names


def test_one_cluster_needs_no_condition(database):
    rules, frame = rules_of([1, 2], [7, 7]), pl.DataFrame({"x": [5, None]})
    assert rules.table.rows() == [(7, "always", 2, 1.0)]
    assert given_labels(rules, frame).to_list() == database.labels(rules, frame) == [7, 7]


def test_the_chart_shows_each_condition_and_leaf_as_text():
    frame = pl.DataFrame({HOSTILE[:20]: [0, 10, 20, 20], "cluster": ["a", HOSTILE, "c", "c"]})
    rules = frame.cluster.rules()
    drawing = Drawing(rules.plot())
    assert {f"{HOSTILE[:20]} <= 5", HOSTILE, "2 rows, 100% pure"} <= {*map(visible, drawing.texts)}
    lines = {visible(mark["text"]): mark["y"] for mark in drawing.marks("text")}
    leaves = [f"{HOSTILE[:20]} {test}" for test in ("<= 5", "> 5", "> 15")]
    heights = [mark["y"] for mark in drawing.marks("symbol")]
    assert heights == [lines[text] for text in leaves] == [lines[c] for c in ("a", HOSTILE, "c")]
    assert "<img" not in rules._repr_html_() + rules.plot().to_json()


@pytest.mark.parametrize(
    ("values", "labels", "options", "message"),
    [
        ([1, 2, 3], [0, 1, 2], {"max_leaves": 2}, "from 3 to 1,000"),
        ([1, 2], [0, 1], {"max_leaves": 10**9}, "from 2 to 1,000"),
        ([1, 2], [0, 1], {"max_leaves": 2.5}, "whole number"),
        ([1, 2], [None, None], {}, "is all null"),
        ([1, 2], [0.5, 1.5], {}, "not categories"),
        ([1, 2], [0, 1], {"label": "segment"}, "no such column"),
        ([1, 2], [0, 1], {"model": "model.json"}, "`model` is str"),
        ([-1, 2], [0, 1], {"weights": "x"}, "`weights` holds -1"),
        ([1.0, float("inf")], [0, 1], {}, "'x' holds an infinity"),
    ],
)
def test_bad_input_is_refused(values, labels, options, message):
    with pytest.raises(pk.ClusterError, match=re.escape(message)):
        rules_of(values, labels, **options)
