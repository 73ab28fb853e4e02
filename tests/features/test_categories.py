"""Categories, flags and worded ratings as features."""

from datetime import datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from samples import agreement, labels_of, shoppers, shuffled

import polars_kmeans as pk

AGREE = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def treatments(model):
    return dict(model.preparation.select("column", "treatment").rows())


def weights(model):
    said = treatments(model).items()
    return {name: float(words.split("weight ")[1]) for name, words in said if "weight " in words}


def flags(n=600):
    """Three flags for each of three groups, and an unrelated tenure."""
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=n)
    held = {f"f{j}": rng.random(n) < np.where(groups == j // 3, 0.92, 0.05) for j in range(9)}
    return pl.DataFrame(held | {"tenure": rng.integers(1, 73, n)}), groups


def survey(n=600):
    """Two camps, six ratings as numbers from 1 to 5, and the same in words."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n)
    means = np.where(groups[:, None] == np.arange(6) % 2, 4.2, 1.8)
    numbers = pl.DataFrame(rng.normal(means, 0.8).round().clip(1, 5).astype(int))
    return numbers, numbers.select(pl.all().replace_strict(range(1, 6), AGREE)), groups


def customers(n=900):
    """A table with every kind of text."""
    frame, groups = flags(n)
    rng = np.random.default_rng(1)
    plan = np.where(rng.random(n) < 0.85, groups, rng.integers(3, size=n))
    return frame.select(
        "tenure",
        "f0",
        f3=pl.col("f3").replace_strict({True: "Yes", False: " no"}),
        f6=pl.when(pl.Series(rng.random(n) < 0.9)).then(pl.col("f6").cast(pl.Int8)),
        plan=pl.Series(np.take(["basic", "plus", "it's max"], plan)),
        town=pl.when(pl.Series(rng.random(n) < 0.95)).then(
            pl.Series([f"t{level}" for level in (rng.zipf(1.5, n) + groups) % 90])
        ),
        happy=pl.Series(np.take([*AGREE, "Don't know"], groups * 2 + rng.integers(2, size=n))),
    )


def test_booleans_numbers_and_words_are_one_thing(run):
    frame, groups = flags()
    yes_or_no = pl.col(pl.Boolean).replace_strict({True: "Yes", False: "No"})
    forms = frame, frame.cast({pl.Boolean: pl.Int8}), frame.with_columns(yes_or_no)
    labelled = [run(form, "kmeans", k=3, distance=True) for form in forms]
    assert agreement(labelled[0], groups) > 0.9
    for other in labelled[1:]:
        assert labels_of(other) == labels_of(labelled[0])
        np.testing.assert_allclose(other["cluster_distance"], labelled[0]["cluster_distance"])
    model = forms[2].cluster.fit(k=3)
    assert model.centers.columns == ["cluster", *frame.columns]
    assert all(labels_of(form.cluster.predict(model)) == labels_of(other) for form in forms)


def test_flags_keep_their_weights_in_a_long_table_of_repeated_rows():
    short, long = (weights(flags(n)[0].cluster.fit(k=3)) for n in (4000, 400_000))
    assert long == pytest.approx(short, abs=0.1)


@pytest.mark.parametrize("levels", [[2], [3, 5], [2, 2, 2], [2, 3, 12]])
@pytest.mark.parametrize("form", ["text", "dummies"])
def test_unrelated_categories_do_not_take_over(levels, form):
    rng = np.random.default_rng(0)
    cells = rng.integers(9, size=600)
    grid = pl.DataFrame({"x": cells // 3 * 10, "y": cells % 3 * 70}) + pl.DataFrame(
        rng.normal(0, [1, 7], (600, 2)), ["x", "y"]
    )
    noise = pl.DataFrame(rng.integers(levels, size=(600, len(levels)))).cast(pl.String)
    for frame, groups in (grid, cells), shoppers():
        frame = frame.hstack(noise if form == "text" else noise.to_dummies(drop_first=False))
        for columns in (), frame.columns:
            assert agreement(frame.cluster.kmeans(*columns, k=max(groups) + 1), groups) > 0.9


def test_weights_follow_cramers_v():
    # The table of a and b is [[40, 10], [10, 40]], so V is 0.6. Neither relates to c.
    rows = [("x", "x")] * 40 + [("x", "y")] * 10 + [("y", "x")] * 10 + [("y", "y")] * 40
    frame = pl.DataFrame(rows, ["a", "b"], orient="row").with_columns(c=pl.int_range(100) % 2)
    related = round((0.6**2 - 1 / 99) ** 0.25, 2)
    assert weights(frame.cluster.fit(k=2)) == {"a": related, "b": related, "c": 0.33}
    copied = frame.with_columns(d=pl.col("c").cast(pl.Boolean), e="c", f=1 - pl.col("c"))
    assert weights(copied.cluster.fit(k=2))["c"] == 0.17
    assert weights(frame.cluster.fit(k=2, scale="none")) == {}


def test_a_weight_is_as_many_copies():
    frame = customers(300).with_columns(w=pl.int_range(300) % 3 + 1)
    repeated = frame[np.repeat(np.arange(300), frame["w"])].drop("w")
    assert treatments(frame.cluster.fit(k=3, weights="w")) == treatments(repeated.cluster.fit(k=3))


def test_rare_levels_are_pooled():
    kinds = ["a"] * 60 + ["b"] * 37 + ["c", "d", "e"]
    frame = pl.DataFrame({"kind": kinds})
    model = frame.cluster.fit(k=3)
    assert model.centers.columns == ["cluster", "kind=a", "kind=b", "kind=(other)"]
    assert labels_of(frame.cluster.predict(model))[-4:] == [1, 2, 2, 2]
    assert "3 rare levels pooled" in treatments(model)["kind"]
    assert frame.cluster.fit(k=3, scale="none").centers.width == 6
    assert frame.head(98).cluster.fit(k=3).centers.columns[-1] == "kind=c"


def test_a_level_that_is_common_in_one_group_is_kept():
    frame = pl.DataFrame({"shop": np.arange(1200) // 20}).with_columns(
        product=pl.format("p{}", pl.int_range(1200) // 10)
    )
    labelled = frame.cluster.kmeans("product", k=2, by="shop")
    assert labelled.unique(["product", "cluster"]).height == 120
    assert labelled.unique(["shop", "cluster"]).height == 120


def test_a_mixed_table_gets_one_model_on_every_path(fit, tmp_path):
    frame = customers()
    expected = frame.cluster.kmeans(k=3)
    assert agreement(expected, flags(900)[1]) > 0.8
    model = fit(shuffled(frame)[0], k=3)
    assert treatments(model) == treatments(frame.cluster.fit(k=3))
    model.save(tmp_path / "model.json")
    loaded = pk.KMeansModel.load(tmp_path / "model.json")
    assert loaded.preparation.equals(model.preparation)
    assert frame.cluster.predict(loaded).equals(expected)
    assert labels_of(frame.select(pl.all().cluster.kmeans(k=3))) == labels_of(expected)
    assert frame.cluster.kmeans(init=model.centers).equals(expected)
    assert frame.cluster.drift(loaded).ok


def test_groups_weigh_their_categories_as_they_would_alone():
    frame = customers().drop("town").with_columns(shop=pl.int_range(900) % 7 // 3)
    together = frame.cluster.kmeans(k=3, by="shop")
    for (shop,), own in frame.partition_by("shop", as_dict=True).items():
        assert labels_of(together.filter(shop=shop)) == labels_of(own.cluster.kmeans(k=3))


@pytest.mark.parametrize("options", [{}, {"by": "shop"}, {"by": "shop", "k": "auto"}])
def test_sql_reads_text_as_predict_does(database, options):
    frame = customers().with_columns(shop=pl.int_range(900) // 450)
    model = frame.cluster.fit(**{"k": 3, "exclude": "shop"} | options)
    new = frame.with_columns(
        pl.col("f3", "happy").str.to_uppercase().replace({"NEUTRAL": "Whatever"}),
        pl.col("plan").replace({"plus": "new"}),
    )
    rows = pl.concat([frame, new])
    assert database.labels(model, rows) == labels_of(rows.cluster.predict(model))


def test_worded_ratings_are_their_numbers(run):
    numbers, worded, groups = survey()
    worded = worded.with_columns(respondent=pl.int_range(600) * 31 + 7)
    labelled = run(worded, "kmeans", k=2)
    assert agreement(labelled, groups) > 0.9
    assert labels_of(labelled) == labels_of(numbers.cluster.kmeans(k=2))
    model = worded.cluster.fit(k=2)
    assert model.centers.equals(numbers.cluster.fit(k=2).centers)
    assert "1 = Strongly disagree, 2 = Disagree, 3 = Neutral" in treatments(model)["column_0"]
    assert "(Disagree)" in repr(model)


@pytest.mark.parametrize(
    "scale",
    [
        "Strongly Disagree|Disagree|Neither agree nor disagree|somewhat agree|AGREE STRONGLY",
        "Very dissatisfied|Dissatisfied|Satisfied|Very satisfied",
        "Not at all likely|Not very likely|Somewhat likely|Very likely|Extremely likely",
        "Very unfavorably|Neither favorably nor unfavorably (neutral)|Very favorably",
        "Not important|Slightly important|Moderately important|Important|Very important",
        "Never|Rarely|Sometimes|Often|Always",
        "1 - Poor|2 - Fair|3 - Good|4 - Very good|5 - Excellent",
    ],
)
def test_the_order_of_rating_words(scale):
    answers = scale.split("|")
    frame = pl.DataFrame({"q": [*answers * 12, "Don't know", "Unfamiliar (N/A)", None]})
    model = frame.cluster.fit(k=len(answers))
    labels = labels_of(frame.cluster.predict(model))
    assert model.centers["q"][labels[: len(answers)]].round(9).to_list() == [
        *range(1, len(answers) + 1)
    ]
    assert labels[-3:] == [None] * 3


@pytest.mark.parametrize(
    "levels",
    [["Agree", "Disagree", "Pending"], ["Good", "Agree"], ["Yes", "No", "No internet service"]],
)
def test_other_words_are_a_category(levels):
    assert pl.DataFrame({"q": levels * 5}).cluster.fit(k=2).centers.width == 1 + len(levels)


def test_words_can_be_declared_missing(database):
    frame = customers()
    declared = {"plan": ["plus"], "happy": ["Neutral"]}
    model = frame.cluster.fit(k=3, missing_values=declared)
    nulled = frame.with_columns(pl.col(name).replace(declared[name][0], None) for name in declared)
    assert model.centers.columns == nulled.cluster.fit(k=3).centers.columns
    labels = labels_of(frame.cluster.predict(model))
    assert labels == labels_of(nulled.cluster.predict(model)) == database.labels(model, frame)


def test_an_answer_that_nobody_gave_keeps_its_place():
    frame = pl.DataFrame({"a": AGREE * 4, "b": ["Neutral", "Strongly agree"] * 10})
    assert frame.cluster.fit(k=1).centers.row(0) == pytest.approx((0, 3, 4))
    model = frame.filter(pl.col("a") != AGREE[0]).cluster.fit("a", k=2)
    labels = labels_of(frame.cluster.predict(model))
    assert labels[0] == labels[1] != labels[4]


def test_a_daily_cycle_follows_the_local_clock(tmp_path):
    days = [datetime(2024, 1, 1, hour) + timedelta(day) for day in range(366) for hour in (9, 10)]
    frame = pl.DataFrame({"t": days}).select(pl.col("t").dt.replace_time_zone("America/New_York"))
    frame.cluster.fit(k=2, cyclic={"t": 86400}).save(tmp_path / "model.json")
    model = pk.KMeansModel.load(tmp_path / "model.json")
    labels = labels_of(frame.cluster.predict(model))
    assert labels == labels[:2] * 366
    assert model.centers["t"].dt.round("1s").dt.time()[labels[:2]].to_list() == [time(9), time(10)]
    in_utc = frame.select(pl.col("t").dt.convert_time_zone("UTC"))
    assert labels_of(in_utc.cluster.predict(model)) == labels


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_a_time_beside_numbers_saves_under_any_metric(tmp_path, metric):
    frame = shoppers()[0].select(
        "age", "value", t=(pl.col("items") * 1e3).abs().cast(int).cast(pl.Time)
    )
    model = frame.cluster.fit(pl.all(), k=3, metric=metric)
    model.save(tmp_path / "model.json")
    assert pk.KMeansModel.load(tmp_path / "model.json").centers.equals(model.centers)
    assert "age" in repr(model)


def untidy(frame, *names):
    """Three rows in ten in capitals, and two with a space after it."""
    turn, columns = pl.int_range(pl.len()) % 10, pl.col(*names)
    changed = pl.when(turn < 3).then(columns.str.to_uppercase()).when(turn < 5).then(columns + " ")
    return frame.with_columns(changed.otherwise(columns))


def test_case_and_padding_make_no_level(fit, tmp_path):
    frame = customers()
    dirty = untidy(frame, "plan")
    fit(shuffled(dirty)[0], k=3).save(tmp_path / "model.json")
    model, clean = pk.KMeansModel.load(tmp_path / "model.json"), frame.cluster.fit(k=3)
    assert model.centers.columns == clean.centers.columns
    expected = labels_of(frame.cluster.predict(clean))
    assert labels_of(dirty.cluster.predict(model)) == expected
    assert labels_of(untidy(dirty, "town").cluster.predict(clean)) == expected


def test_sql_ignores_case_and_padding(database):
    frame = pl.DataFrame({"town": ["Paris", "Évry", "İzmir", "Malmö"] * 10 + ["N/A"]})
    model = frame.cluster.fit(k=4)
    rows = pl.concat([frame.tail(5), pl.DataFrame({"town": [" PARIS", "évry", "MALMÖ ", "n/a"]})])
    labels = labels_of(rows.cluster.predict(model))
    assert [labels[i] for i in (5, 6, 7, 8)] == [labels[0], labels[1], labels[3], None]
    assert database.labels(model, rows) == labels


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        (["AA", "Aa", "aa"], {}),
        (["Red", "red", "NA", "blue", "pink"], {"scale": "none"}),
        (["NA", "EU", "APAC", "Other", "World"], {}),
        (["x", "x", "x", "x", ""], {}),
        (["red", "blue", "N/A"], {}),
        (["red", "blue", "pink", "grey", "NA"], {"missing_values": []}),
    ],
)
def test_levels_that_only_look_untidy_are_kept(levels, options):
    model = pl.DataFrame({"q": levels * 5}).cluster.fit(k=2, **options)
    assert model.centers.columns[1:] == [f"q={level}" for level in sorted({*levels})]


@pytest.mark.parametrize("marker", ["", " ", "NA", "N/A", "?"])
def test_a_marker_in_a_category_is_missing(marker):
    frame = pl.DataFrame({"q": ["red", "blue", marker] * 5 + ["red", "blue"] * 30})
    model = frame.cluster.fit(k=2)
    assert model.centers.columns[1:] == ["q=blue", "q=red"]
    assert f"{marker!r} taken as missing" in treatments(model)["q"]
    assert labels_of(frame.cluster.predict(model))[2] is None


def test_missing_words_do_not_hide_that_levels_are_too_many():
    levels = [f"n{i}" for i in range(3000)]
    with pytest.raises(pk.ClusterError, match="more than 1,000"):
        pl.DataFrame({"q": levels}).cluster.fit("q", k=2, missing_values=levels[:500])
