import tracemalloc
from datetime import date, timedelta
from decimal import Decimal

import altair as alt
import numpy as np
import polars as pl
import pytest
from rendering import HOSTILE, ODD_NAMES, Drawing, records, visible
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale

import polars_kmeans as pk
from polars_kmeans._charts.channels import COLORS, GREY

BILL = ["bill_length_mm", "bill_depth_mm"]
NUMERIC = ["a", "b", "c"]

# Each chart of a frame with three numeric columns, a categorical one and labels; and its marks.
CHARTS = {
    "scatter": (lambda plot, a, b, c, kind, **kw: plot.scatter(a, b, **kw), "symbol"),
    "components": (lambda plot, a, b, c, kind, **kw: plot.scatter(a, b, c, **kw), "symbol"),
    "scatter3d": (lambda plot, a, b, c, kind, **kw: plot.scatter3d(a, b, c, **kw), "symbol"),
    "box": (lambda plot, a, b, c, kind, **kw: plot.box(a, b, **kw), "rect"),
    "bar": (lambda plot, a, b, c, kind, **kw: plot.bar(kind, **kw), "rect"),
    "profile": (lambda plot, a, b, c, kind, **kw: plot.profile(a, b, kind, **kw), "rect"),
    "silhouette": (
        lambda plot, a, b, c, kind, **kw: plot.silhouette(a, b, sample=500, **kw),
        "area",
    ),
    "steps": (lambda plot, a, b, c, kind, **kw: plot.steps(a, b, k=3, scale="zscore"), "symbol"),
}


def blobs(*sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    values = np.random.default_rng(0).normal(size=(len(labels), 3)) + 8 * labels[:, None]
    kinds = np.where(np.arange(len(labels)) % 2, "odd", "even")
    return pl.DataFrame(values, NUMERIC).with_columns(kind=kinds, cluster=labels)


def points(chart):
    return max(chart.to_dict()["datasets"].values(), key=len)


def draw(name, df, **options):
    return CHARTS[name][0](df.cluster.plot, *df.columns[:4], **options)


@pytest.mark.parametrize("name", CHARTS)
def test_large_tables_with_null_labels_and_unused_columns(name):
    df = blobs(5_000, 900, 100).with_columns(
        cluster=pl.when(pl.col("a") > -2).then("cluster"), price=Decimal(1), wait=timedelta(1)
    )
    settings = alt.data_transformers.active, dict(alt.data_transformers.options), alt.theme.active
    chart = draw(name, df)
    assert len(Drawing(chart).marks(CHARTS[name][1])) >= 6
    assert len(chart.to_json(indent=None, validate=False)) < 1_000_000
    assert settings == (
        alt.data_transformers.active,
        alt.data_transformers.options,
        alt.theme.active,
    )


@pytest.mark.parametrize("name", CHARTS)
def test_row_order_does_not_matter(name):
    df = blobs(4_000, 50).with_columns((pl.col(NUMERIC) * 1024).round())
    shuffled = df.sample(fraction=1, shuffle=True, seed=1)
    tables = [records(draw(name, rows)) for rows in (df, shuffled)]
    first, second = (
        [value for row in table for value in np.hstack([*row.values()], dtype=object)]
        for table in tables
    )
    assert first == pytest.approx(second)


@pytest.mark.parametrize("name", CHARTS)
@pytest.mark.parametrize(
    "names", [ODD_NAMES[:5], ODD_NAMES[5:10], ODD_NAMES[10:], ODD_NAMES[:9:-1]]
)
def test_odd_names_and_hostile_text(name, names):
    texts = pl.Series([HOSTILE, "constructor", "a\\"]).gather(np.repeat([0, 1, 2], 5))
    df = blobs(5, 5, 5).with_columns(kind=texts, cluster=texts)
    df.columns = names
    chart = draw(name, df, label=names[4])
    drawing = Drawing(chart)
    assert len(drawing.marks(CHARTS[name][1])) >= 9
    titled = {"bar": names[3], "components": names[4], "silhouette": names[4]}.get(name, names[0])
    assert any(visible(titled) in text for text in drawing.texts)
    assert not any(tag in chart.to_html() for tag in ("<img", "<!--"))


@pytest.mark.parametrize("name", [name for name in CHARTS if name != "steps"])
def test_a_chart_for_each_group(name):
    drawing = Drawing(draw(name, blobs(10, 10).with_columns(site=pl.col("kind")), by="site"))
    assert {"site = even", "site = odd"} <= set(drawing.texts)
    assert len(drawing.marks(CHARTS[name][1])) >= 4


@pytest.mark.parametrize("name", ["scatter", "scatter3d", "box", "bar", "silhouette"])
def test_a_cluster_keeps_its_colour_when_others_are_absent(name):
    df = blobs(5, 5, 5, 5).filter(pl.col("cluster").is_in([1, 3]))
    fills = {mark["fill"] for mark in Drawing(draw(name, df)).marks(CHARTS[name][1])}
    assert fills & set(COLORS) == {COLORS[1], COLORS[3]}


def test_thirty_clusters_have_thirty_colours_and_null_is_grey():
    df = blobs(*[2] * 31).with_columns(pl.col("cluster").replace(30, None))
    points = Drawing(df.cluster.plot.scatter("a", "b", centers=False)).marks("symbol")
    assert len({point["fill"] for point in points} - {GREY}) == 30
    assert sum(point["fill"] == GREY for point in points) == 2


def test_charts_compose_and_take_a_theme():
    df = blobs(10, 10)
    chart = alt.vconcat(*(draw(name, df) for name in CHARTS)).configure_axis(grid=False)
    assert len(Drawing(chart).marks("symbol")) >= 80


@pytest.mark.parametrize("label", ["cluster", None])
def test_a_sample_is_declared_and_keeps_a_small_cluster(label):
    chart = blobs(100_000, 0, 0, 4).cluster.plot.scatter("a", "b", label=label)
    assert "of 100,004 rows" in chart.title.subtitle[0]
    assert sum(row["x"] > 15 for row in points(chart)) == 4


def test_principal_components_are_scikit_learns(iris):
    chart = iris.cluster.plot.scatter(label="Species")
    assert {"PC1 (73.0% of variance)", "PC2 (22.9% of variance)"} <= set(Drawing(chart).texts)
    expected = PCA(2).fit_transform(scale(iris[:, :4].to_numpy())) * (149 / 150) ** 0.5
    found = chart.layer[1].data.select("x", "y").to_numpy()
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-5)


def test_more_columns_than_rows_take_little_memory():
    values = np.random.default_rng(0).normal(size=(50, 10_000))
    plot = pl.DataFrame(values).cluster.plot
    tracemalloc.start()
    chart = plot.scatter(label=None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * values.nbytes
    expected = PCA(2, svd_solver="full").fit_transform(scale(values)) * (49 / 50) ** 0.5
    found = chart.data.select("x", "y").to_numpy()
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-4)


@pytest.mark.parametrize("width", [2, 40])
def test_centres_under_cosine_lie_inside_their_clusters(width):
    rng = np.random.default_rng(0)
    df = pl.DataFrame(rng.normal(size=(600, width)) + 3 * np.eye(width)[rng.integers(2, size=600)])
    chart = df.cluster.plot.scatter(model=df.cluster.fit(k=2, metric="cosine", scale="none"))
    means = chart.layer[1].data.group_by("cluster").agg(pl.mean("x", "y")).sort("cluster")
    np.testing.assert_allclose(chart.layer[-1].data["x", "y"], means["x", "y"], atol=1e-5)


def test_many_centres_are_small_and_unnamed():
    df = blobs(1_000).drop("cluster")
    model = df.cluster.fit("a", "b", k=200, algorithm="lloyd", n_init=1)
    drawing = Drawing(df.cluster.plot.scatter(model=model))
    assert len(drawing.marks("symbol")) == 1_000 + 200
    assert max(mark["size"] for mark in drawing.marks("symbol")) < 50
    assert not drawing.marks("text")


def test_bars_of_many_clusters_show_the_largest():
    df = blobs(*[10] * 899, 20).with_columns(code=pl.int_range(pl.len()) % 10)
    chart = df.cluster.plot.bar("code")
    assert chart.title.subtitle == ["The 39 largest of 900 clusters."]
    assert len(Drawing(chart).marks("rect")) == 390
    assert "899" in {bar["cluster"] for bar in records(chart, "share")}


def test_ellipses_lie_at_the_95_percent_distance_from_the_mean():
    df = blobs(50).with_columns(b=pl.col("a") + pl.col("b"))
    rows = df.select("a", "b").to_numpy()
    outline = df.cluster.plot.scatter("a", "b").layer[0].data.select("x", "y").to_numpy()
    offsets = outline - rows.mean(axis=0)
    assert (offsets @ np.linalg.inv(np.cov(rows.T)) * offsets).sum(axis=1) == pytest.approx(
        5.991465
    )


def test_a_model_supplies_columns_labels_and_centres(penguins):
    model = penguins.cluster.fit(BILL, k=3, scale="zscore")
    chart = penguins.head(20).cluster.plot.scatter(model=model)
    np.testing.assert_allclose(
        chart.layer[-1].data.to_numpy()[:, 1:].astype(float), model.centers[BILL]
    )
    assert "1 of 20 rows" in chart.title.subtitle[0]


def test_components_in_a_models_space_put_its_centres_at_the_means(penguins):
    model = penguins.cluster.fit(BILL, "island", k=3, scale="zscore")
    chart = penguins.cluster.plot.scatter(model=model)
    means = chart.layer[1].data.group_by("cluster").agg(pl.mean("x", "y")).sort("cluster")
    np.testing.assert_allclose(chart.layer[-1].data["x", "y"], means["x", "y"], atol=1e-5)
    assert "5 features" in chart.title.subtitle[0]


def test_a_models_computed_features_are_drawn_as_computed():
    df = blobs(10, 10)
    model = df.cluster.fit(pl.col("a") + 100, "b", k=2)
    for chart in (
        df.cluster.plot.scatter(model=model),
        df.cluster.plot.scatter("a", "b", model=model),
    ):
        assert chart.layer[1].data["x"].mean() == pytest.approx(df["a"].mean() + 100)


def test_centres_in_the_steps_lie_among_the_dates():
    df = blobs(5, 5).with_columns(day=pl.date_range(date(2020, 1, 1), date(2020, 1, 10)))
    centers = records(df.cluster.plot.steps("day", "a", k=2, scale="zscore"), "updates")
    days = pl.from_epoch(pl.Series(round(center["x"]) for center in centers[-2:]), "ms").dt.day()
    assert sorted(days) == [3, 8]


def test_dates_and_embeddings():
    df = blobs(20, 20).with_columns(
        day=pl.date_range(date(2020, 1, 1), date(2020, 2, 9)), vector=pl.concat_arr(NUMERIC)
    )
    plot = df.cluster.plot
    for chart in (
        plot.scatter("day", "a"),
        plot.box("day"),
        plot.steps("day", "a", k=2, scale="zscore"),
    ):
        assert any(text.startswith("2020-01-") for text in Drawing(chart).texts)
    assert "2020-01-01 to 2020-02-09" in " ".join(Drawing(plot.scatter3d("day", "a", "b")).texts)
    packed, apart = (
        plot.scatter(columns).layer[0].data["x", "y"] for columns in ("vector", NUMERIC)
    )
    np.testing.assert_allclose(packed, apart)


def test_boxes_are_numpys_quartiles_with_tukeys_whiskers(penguins):
    chart = penguins.cluster.plot.box("bill_length_mm", label="species")
    boxes = records(chart, "median")
    assert len(boxes) == 3
    for box in boxes:
        values = penguins.filter(species=box["cluster"])["bill_length_mm"].drop_nulls().to_numpy()
        q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
        inside = abs(values - (q1 + q3) / 2) <= 2 * (q3 - q1)
        assert (box["q1"], box["median"], box["q3"]) == (q1, median, q3)
        assert (box["low"], box["high"]) == (values[inside].min(), values[inside].max())
        drawn = [row for row in records(chart, "outlier") if row["cluster"] == box["cluster"]]
        assert [row["outlier"] for row in drawn] == sorted(values[~inside])
    assert len(Drawing(chart).marks("symbol")) == 1


def test_thinned_outliers_are_declared_and_keep_the_extremes():
    df = blobs(100_000)
    chart = df.cluster.plot.box("a")
    outliers = [row["outlier"] for row in records(chart, "outlier")]
    assert (outliers[0], outliers[-1]) == (df["a"].min(), df["a"].max())
    assert "sampled" in " ".join(chart.title.subtitle)


def test_bars_are_shares_of_each_cluster_with_missing_and_rare_levels():
    df = pl.DataFrame({"kind": ["a", "a", None, "b"], "cluster": [0, 0, 0, 1]})
    bars = records(df.cluster.plot.bar(), "share")
    shares = {(bar["cluster"], bar["level"]): bar["share"] for bar in bars if bar["rows"]}
    assert shares == {("0", "a"): 2 / 3, ("0", "(missing)"): 1 / 3, ("1", "b"): 1}
    many = pl.DataFrame({"code": range(20), "cluster": 0}).cluster.plot.bar("code")
    assert records(many, "share")[-1] == {
        "cluster": "0",
        "level": "(9 others)",
        "rows": 9,
        "share": 0.45,
    }


def test_ratings_are_drawn_in_their_order_and_in_their_models_space():
    answers = ["Disagree", "Neutral", "Agree", "Don't know"]
    df = pl.DataFrame({"a": answers * 5, "b": answers[:2] * 10})
    model = df.cluster.fit(k=2)
    bars = records(df.cluster.plot.bar("a", model=model), "share")
    assert [*dict.fromkeys(bar["level"] for bar in bars)][:3] == answers[:3]
    assert len(Drawing(df.cluster.plot.scatter(model=model)).marks("symbol")) == 20 + 2


def test_by_default_boxes_skip_a_models_categories_and_bars_skip_identifiers():
    df = blobs(10, 10).with_columns(customer_id=pl.format("c{}", pl.int_range(pl.len())))
    model = df.cluster.fit("a", "kind", k=2)
    assert df.cluster.plot.box(model=model).title.text == "a by cluster"
    assert df.cluster.plot.bar(model=model).title.text == "kind by cluster"


def test_years_have_no_thousands_separator_and_large_amounts_do():
    df = pl.DataFrame({"built": [1880, 2020], "price": [10_000, 80_000], "cluster": [0, 1]})
    assert {"1900", "20,000"} <= set(Drawing(df.cluster.plot.scatter("built", "price")).texts)


def test_the_profile_shows_means_and_variance_explained():
    df = pl.DataFrame({"a": [0, 2, 10, 12], "cluster": [0, 0, 1, 1]})
    assert {"1.0", "11.0", "96%"} <= set(Drawing(df.cluster.plot.profile()).texts)


def test_silhouette_widths_computed_or_already_there():
    df = blobs(30, 20)
    expected = f"mean, {silhouette_score(df[NUMERIC].to_numpy(), df['cluster']):.2f}."
    for chart in (
        df.cluster.plot.silhouette(NUMERIC),
        df.cluster.silhouette(NUMERIC).cluster.plot.silhouette(),
    ):
        assert chart.title.subtitle[0].endswith(expected)
    assert "of 50 rows" in df.cluster.plot.silhouette(NUMERIC, sample=20).title.subtitle[1]


def test_wcss_falls_through_the_steps(penguins):
    chart = penguins.cluster.plot.steps(BILL, k=3, scale="zscore")
    _, *wcss = (step["wcss"] for step in records(chart, "caption"))
    assert (np.diff(wcss) <= 1e-9).all()
    assert wcss[0] > wcss[-1] >= 186.374


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plot: plot.scatter("a", "b", label="segment"), "`label` is 'segment'.*`kmeans`"),
        (lambda plot: plot.box("a", label="b"), "`label` is 'b'.*Float64.*bin this"),
        (lambda plot: plot.box("kind"), "'kind' is String.*plot.bar"),
        (lambda plot: plot.bar("a"), "'a'.*Float64"),
        (lambda plot: plot.scatter("a"), "at least 2 columns.*'a'"),
        (lambda plot: plot.scatter3d("a", "b"), "at least 3 columns"),
        (lambda plot: plot.steps(NUMERIC, k=2), "Name two numeric columns"),
        (lambda plot: plot.silhouette(), "no 'silhouette' column.*`model`"),
        (lambda plot: plot.box("a", by="b"), "30 groups.*Filter"),
    ],
)
def test_errors_say_what_to_do(call, message):
    with pytest.raises(pk.ClusterError, match=message):
        call(blobs(15, 15).cluster.plot)


def test_groups_whose_names_read_alike_each_get_their_chart():
    frame = blobs(6, 6).with_row_index().with_columns(plan=pl.Series(["None", "null", None] * 4))
    charts = [
        frame.cluster.plot.box("a", by="plan"),
        frame.cluster.confusion("kind", by="plan").plot(),
        frame.cluster.transitions(frame, on="index", by="plan").plot(),
    ]
    for chart in charts:
        titles = [panel.title.text for panel in chart.concat]
        assert titles == ["plan = None", "plan = null", "plan = null"]


def test_bars_of_only_the_largest_clusters_keep_their_colours():
    labels = [f"c{i:02}" for i in range(40) for _ in range(12 + i)]
    frame = pl.DataFrame({"cluster": labels}).with_columns(month=pl.int_range(pl.len()) % 12)
    (panel,) = frame.cluster.plot.bar("month").to_dict()["concat"]
    assert panel["encoding"]["xOffset"]["scale"]["domain"][0] == "c08"
    scale = panel["encoding"]["color"]["scale"]
    assert scale["range"][scale["domain"].index("c08")] == COLORS[8]
