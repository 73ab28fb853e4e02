"""Which columns the bare call uses. Each guess is tested beside its innocent look-alike."""

import io

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from samples import agreement, labels_of, shoppers

import polars_kmeans as pk

N = 600
TEXT = "text, as categories are not most of the table"


def left_out(model):
    rows = model.preparation.filter(~pl.col("used")).select("column", "treatment").rows()
    return {name: words.removeprefix("left out: ") for name, words in rows}


def words(*levels, seed=0):
    return pl.Series(np.random.default_rng(seed).choice(levels, N))


def whole(low, high, distinct=False):
    return low + np.random.default_rng(1).choice(high - low, N, replace=not distinct)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("card_number", whole(4 * 10**15, 5 * 10**15, distinct=True), "an identifier"),
        ("cust_nbr", whole(1000, 90_000, distinct=True), "an identifier"),
        ("phone", whole(10**9, 10**10, distinct=True), "an identifier"),
        ("phone", whole(5_550_000, 5_550_900), "an identifier"),
        ("pincode", whole(110_000, 900_000, distinct=True), "an identifier"),
        ("fips", whole(1000, 56_000), "an identifier"),
        ("store_id", whole(1, 9), "an identifier"),
        ("CustomerID", whole(1, 9000).astype(float), "an identifier"),
        ("region_code", whole(1, 5), "an identifier"),
        ("Respondent", whole(1, 90_000, distinct=True), "an identifier"),
        ("n", whole(1, 650, distinct=True), "a row number"),
        ("day", whole(1, 32), "a calendar column"),
        ("month", whole(202401, 202413), "a calendar column"),
        ("year", whole(2007, 2010).astype(float), "a calendar column"),
        ("seven", np.full(N, 7), "constant"),
        ("nothing", np.full(N, np.nan), "empty"),
        *((name, whole(0, 900) / 7, None) for name in ("day", "lines_of_code", "num_sku")),
        *((name, whole(0, 900) / 7, None) for name in ("cons.price.idx", "id", "cluster_mass")),
        ("lines_of_code", whole(1, 90_000, distinct=True), None),
        ("num_sku", whole(1, 40), None),
        ("day", whole(0, 350), None),
        ("phone", whole(0, 300), None),
        ("promo_code", whole(0, 2), None),
        ("education_num", whole(1, 17), None),
        ("income", whole(20_000, 90_000, distinct=True), None),
    ],
)
def test_a_name_and_the_values_decide_together(name, values, reason):
    model = shoppers()[0].with_columns(pl.Series(name, values)).cluster.fit(k=3)
    assert left_out(model).get(name) == reason


def test_a_rank_with_ties_is_a_feature_in_any_order(fit):
    spend = np.random.default_rng(0).lognormal(5, 1, 5000)
    spend[:4] = spend[4:8]
    frame = pl.DataFrame({"spend": spend}).with_columns(
        rank=pl.col("spend").rank("min"), row=pl.int_range(5000)
    )
    for rows in frame, frame.sort("spend"), frame.sample(fraction=1, shuffle=True, seed=0):
        assert fit(rows, k=2).features == ["spend", "rank"]


def test_an_identifier_alone_is_an_error(run):
    frame = pl.DataFrame({"respondent_id": range(N), "notes": [f"note {i}" for i in range(N)]})
    with pytest.raises(pk.ClusterError, match="'respondent_id' is an identifier"):
        run(frame, "kmeans", k=2)
    with pytest.raises(pk.ClusterError, match="'n' is a row number"):
        run(frame.rename({"respondent_id": "n"}), "kmeans", k=2)
    assert pl.DataFrame({"x": range(N)}).cluster.fit(k=2).features == ["x"]


def test_scaling_first_does_not_hide_an_identifier():
    frame = shoppers()[0].with_columns(phone=whole(10**9, 10**10), n=pl.int_range(N))
    assert frame.cluster.scale().cluster.fit(k=3).features == ["age", "items", "value"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum([*"abcd"])])
def test_text_is_a_feature_where_categories_are_most_of_the_table(fit, dtype):
    text = {name: words(*"abcd", seed=seed).cast(dtype) for seed, name in enumerate("pqr")}
    frame = shoppers()[0].with_columns(**text)
    assert left_out(fit(frame, k=3)) == dict.fromkeys("pqr", TEXT)
    for flag in whole(0, 2), whole(0, 2) > 0, words("Yes", "No"):
        assert fit(frame.with_columns(flag=flag), k=3).features == [*frame.columns, "flag"]


def test_names_notes_and_dates_are_never_features_and_are_no_majority(fit):
    frame = pl.DataFrame({"x": whole(0, 50), "plan": words("a", "b")}).with_columns(
        name=pl.format("name {}", pl.int_range(N) // 3 * 2 + pl.int_range(N) % 2),
        joined=words("2024-01-05", "2024-02-11"),
        store_id=words("S1", "S2"),
        country=pl.lit("NL"),
    )
    assert left_out(fit(frame, k=2)) == {
        "plan": TEXT,
        "name": "text with too many different values",
        "joined": "dates as text",
        "store_id": "an identifier",
        "country": "constant",
    }


def test_labels_under_the_output_name_are_no_feature():
    frame = pl.DataFrame({"a": words(*"xyz"), "b": words(*"xy", seed=1)})
    labelled = frame.cluster.kmeans(k=3, name="segment")
    again = frame.with_columns(segment=words(*"uv", seed=2)).cluster.kmeans(k=3, name="segment")
    assert again.equals(labelled)


@pytest.mark.parametrize("exclude", ["churn", ["churn"], cs.starts_with("ch"), (pl.col("churn"),)])
def test_exclude(run, exclude):
    frame = shoppers()[0]
    wider = frame.with_columns(churn=whole(0, 100))
    expected = labels_of(frame.cluster.kmeans(k=5))
    labelled = run(wider, "kmeans", k=5, exclude=exclude)
    assert (labels_of(labelled), labelled.width) == (expected, 5)
    assert labels_of(run(wider, "kmeans", cs.numeric(), k=5, exclude=exclude)) == expected
    assert labels_of(wider.select(pl.all().cluster.kmeans(k=5, exclude=exclude))) == expected
    assert left_out(wider.cluster.fit(k=5, exclude=exclude)) == {"churn": "excluded"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "agee"}, "^`exclude` names 'agee'"),
        ({"exclude": pl.all()}, "'age' is excluded"),
        ({"exclude": 3}, "`exclude`"),
        ({"exclude": "age", "importance": {"age": 2}}, "`importance` names 'age'"),
    ],
)
def test_bad_exclusions(options, message):
    with pytest.raises(pk.ClusterError, match=message):
        shoppers()[0].cluster.fit(k=3, **options)


def test_an_embedding_is_the_feature_beside_few_numbers_or_under_cosine(fit):
    frame, groups = shoppers()
    rng = np.random.default_rng(0)
    embedding = pl.Series(rng.normal(size=(3, 64))[groups] + rng.normal(size=(N, 64)))
    few = pl.DataFrame({"embedding": embedding, "n_tokens": whole(5, 90), "topic": words(*"ab")})
    model = fit(few, k=3)
    assert model.features == ["embedding"]
    assert agreement(few.cluster.predict(model), groups) > 0.9
    assert fit(few.with_columns(a=1, n=pl.int_range(N)), k=3).features == ["embedding"]
    many = frame.with_columns(embedding=embedding)
    assert fit(many, k=3, metric="cosine").features == ["embedding"]
    with pytest.warns(pk.ClusterWarning, match="only the numbers are used"):
        assert fit(many, k=3).features == frame.columns


def test_one_error_lists_every_column_of_numbers_read_as_text(fit):
    amounts = whole(50, 130)
    frame = shoppers()[0].with_columns(
        late=pl.when(pl.int_range(N) >= 100).then(pl.Series(amounts)),
        worth=pl.Series([f"€{n / 10}{'MK'[n % 2]}" for n in amounts]),
        weight=pl.Series([f"{n}kg" for n in amounts]),
        gdp=pl.Series([f"${n * 1001:,}" for n in amounts]),
        rate=pl.Series([f"{n / 10}%" for n in amounts]),
    )
    with pytest.raises(pk.ClusterError) as error:
        fit(pl.read_csv(io.StringIO(frame.write_csv())), k=3)
    for said in (
        r"Column 'late' holds[^:]*: [^.]*infer_schema_length=None",
        r"Columns 'worth' and 'weight' hold[^:]*: take out the number",
        r"Columns 'gdp' and 'rate' hold[^:]*: remove",
    ):
        error.match(said)


def test_one_marker_among_thousands_of_numbers_is_found():
    values = [*map(str, range(10**5, 10**5 + 40_000)), "n/a"]
    frame = pl.DataFrame({"x": np.arange(len(values)) % 7, "spend": values})
    with pytest.raises(pk.ClusterError, match=r"null_values=\['n/a'\]"):
        frame.cluster.fit(k=2)


@pytest.mark.parametrize(
    "levels",
    [
        ["1st", "2nd", "3rd"],
        ["16GB", "32GB", "64GB"],
        [*"0112222222222", "3+"],
        ["36 months", "60 months"],
        ["18-24", "25-34"],
        [f"{row}{seat}" for row in range(1, 5) for seat in "ABCDEF"],
        ["01", "02", "NA"],
    ],
)
def test_categories_that_start_with_a_digit_are_categories(levels):
    assert pl.DataFrame({"kind": words(*levels)}).cluster.fit(k=2).features == ["kind"]


def test_a_file_read_as_one_column_is_no_category():
    with pytest.raises(pk.ClusterError, match="separator=';'"):
        pl.read_csv(b"a;b\n" + b"x;y\nx;z\n" * 20).cluster.fit(k=2)


def test_numbers_that_all_read_as_dates_are_left_out(fit):
    days = pl.Series(whole(19_000, 19_700)).cast(pl.Date).dt.strftime("%Y%m%d").cast(int)
    frame = shoppers()[0].with_columns(bought=days, budget=whole(20_220_101, 20_231_231))
    assert left_out(fit(frame, k=3)) == {"bought": "a calendar column"}


def test_the_example_of_dates_as_text_is_a_date():
    frame = pl.DataFrame({"x": ["2024-01-31", "2024-02-01", "N/A"]})
    with pytest.raises(pk.ClusterError, match="such as '2024-02-01'"):
        frame.cluster.fit("x", k=2)
