"""What a report says: a sentence for each cluster, and how far to trust them."""

import re
from html import unescape

import numpy as np
import polars as pl
import pytest
from rendering import Drawing
from samples import as_it_comes

import polars_kmeans as pk

QUICK = {"n_refs": 2, "n_resamples": 10}
BILL = ["bill_length_mm", "bill_depth_mm"]


def words(report):
    body = re.search(r"<main>(.*)</main>", report.to_html(), re.DOTALL)[1]
    return unescape(re.sub(r"<script.*?</script>|<[^>]+>", "", body, flags=re.DOTALL))


def blobs(*sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    values = np.random.default_rng(0).normal(size=(len(labels), 2))
    return pl.DataFrame(values + np.array([(0, 0), (12, 0), (6, 14)])[labels], ["a", "b"])


def sentences(frame, *columns):
    return frame.cluster.report(*columns, label="of", scale="zscore").clusters["sentence"].to_list()


def test_sentences_by_hand():
    frame = pl.DataFrame({"a": [0, 2, 10, 12], "plan": [*"ffpf"], "of": [0, 0, 1, 1]})
    assert sentences(frame, "a", "plan") == [
        "Low a (1.0, against 6.0 overall) and on plan: never “p” (0%, against 25% overall).",
        "High a (11.0, against 6.0 overall) "
        "and on plan: more often “p” (50%, against 25% overall).",
    ]
    frame = pl.DataFrame({"a": [0, 2, 10, 12, 20, 22], "of": [*"xxyyzz"]})
    assert sentences(frame)[1:] == [
        "Middling a (11.0, against 11.0 overall).",
        "Highest a (21.0, against 11.0 overall).",
    ]


def test_the_largest_cluster_is_told_from_the_others_by_its_median():
    rng, of = np.random.default_rng(0), np.repeat([0, 1], [1900, 100])
    frame = pl.DataFrame({"cash": rng.lognormal(5 + 2 * of), "noise": rng.random(2000), "of": of})
    low, whole = np.median(frame["cash"].filter(of == 0)), np.median(frame["cash"])
    assert sentences(frame)[0] == f"Low cash (typically {low:,.0f}, against {whole:,.0f} overall)."


def test_the_second_lowest_of_five_is_not_called_high():
    of = np.repeat(range(5), [900, 25, 25, 25, 25])
    frame = pl.DataFrame({"spend": np.array([0.0, 5, 6, 7, 8])[of], "of": of})
    ranks = [text.split()[0] for text in sentences(frame)]
    assert ranks == ["Lowest", "Middling", "High", "High", "Highest"]


def test_a_rating_is_told_in_its_words():
    answers = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
    frame = pl.DataFrame(
        {"fair": [answers[i] for i in (0, 0, 0, 1, 2, 3, 4, 4)], "of": [*"aaaabbbb"]}
    )
    assert sentences(frame, "fair")[1] == "On fair: Agree (4.2 out of 5, against 2.8 overall)."


def test_the_headline_names_a_cluster_that_holds_most_rows():
    report = blobs(200, 50).cluster.report(k=2, **QUICK)
    assert "Cluster 0 is broad: it holds 80% of the rows." in repr(report)


def test_a_flag_is_told_by_one_level_throughout():
    frame = pl.DataFrame({"Churn": ["No"] * 11 + ["Yes"] * 8 + ["No"], "of": [0] * 10 + [1] * 10})
    assert sentences(frame, "Churn") == [
        "On Churn: never (0%, against 40% overall).",
        "On Churn: mostly (80%, against 40% overall).",
    ]


def test_a_level_that_copies_another_is_said_once():
    rng, of = np.random.default_rng(0), np.repeat([0, 1, 2], 100)
    services = {
        name: np.where(of == 0, "No internet", np.where(rng.random(300) < of / 2.5, "Yes", "No"))
        for name in ("backup", "security", "support")
    }
    report = pl.DataFrame({**services, "of": of}).cluster.report([*services], label="of")
    assert report.clusters["sentence"][0].count("No internet") == 1
    rows = {text for text in Drawing(report.charts["profile"][0]).texts if " = " in text}
    assert rows - {f"{name} = Yes" for name in services} == {
        "backup = No",
        "backup = No internet (same in 2 more)",
    }


def test_a_sentence_reaches_the_column_that_parts_two_like_clusters():
    of = np.repeat([0, 1, 2], 100)
    rng = np.random.default_rng(0)
    shared = {name: 9 * (of == 2) + rng.normal(size=300) for name in "abcd"}
    frame = pl.DataFrame({**shared, "e": np.array([-1, 1, 0])[of] + rng.normal(size=300), "of": of})
    first, second, _ = (text.lower() for text in sentences(frame))
    assert "lowest e" in first
    assert "highest e" in second


def test_labels_that_mean_nothing_are_not_dressed_up():
    report = blobs(2000).with_columns(of=np.arange(2000) % 2).cluster.report(label="of")
    assert set(report.clusters["sentence"]) == {"No single column sets it apart from the others."}
    assert "rough guide" in words(report)


def test_the_page_opens_with_the_findings_and_their_worth():
    text = words(blobs(200, 150, 100).cluster.report(**QUICK))
    parts = "3 clusters in 450 rows", "can be relied on", "What was found", "How far to trust it"
    places = [text.index(part) for part in (*parts, "Rules of", "For the analyst")]
    assert places == sorted(places)


def test_a_lump_is_called_one_and_still_divided():
    report = blobs(600).cluster.report(**QUICK)
    assert (report.choice.k, report.model.k) == (1, report.choice.best_split)
    assert "no natural clusters" in repr(report)
    assert report.clusters["sentence"].n_unique() == report.model.k > 1


def test_a_tiny_cluster_is_never_called_stable():
    report = blobs(200, 150, 6).cluster.report(k=3, **QUICK)
    assert report.stability["jaccard"].min() > 0.9
    assert report.clusters["verdict"].to_list() == ["stable", "stable", "too small to judge"]
    assert "with care. Cluster 2 has only 6 rows, too few to judge." in repr(report)


def test_the_headline_tells_clusters_that_overlap_from_bands_of_one_column():
    rng, of = np.random.default_rng(0), np.arange(900) % 2
    noise = pl.DataFrame(rng.normal(size=(900, 3)), ["age", "b", "c"])
    overlapping = noise.select(pl.all() + 2.1 * of).cluster.report(k=2, **QUICK)
    assert "with care. The clusters overlap, so the evidence" in repr(overlapping)
    assert "bands" not in repr(overlapping)
    bands = noise.with_columns(pl.col("age") * 3).cluster.report(k=2, scale="none", **QUICK)
    assert "bands of age" in repr(bands)


def test_the_headline_says_when_many_rows_are_left_out():
    frame = pl.concat([blobs(100, 100), blobs(1).clear(100)])
    with pytest.warns(pk.ClusterWarning, match="no label"):
        report = frame.cluster.report(k=2, **QUICK)
    assert "2 clusters in 200 of 300 rows" in repr(report)
    assert "They describe 200 rows, and leave out the other 33%" in repr(report)
    assert len(report.warnings) == 1


def test_examples_span_a_topic():
    rng, row = np.random.default_rng(0), np.arange(400)
    topic, side = row % 2, np.array([0, 0, 0, 1, 2])[row % 5]
    vectors = rng.normal(0, 0.1, (400, 24)) + 9 * np.eye(24)[topic] + 2 * np.eye(24)[5 + side]
    texts = [f"side{s} {i}" for i, s in enumerate(side)]
    docs = pl.DataFrame({"text": texts, "emb": vectors, "of": topic})
    told, again = (each.cluster.report("emb", label="of").clusters for each in (docs, docs[::-1]))
    for sentence in told["sentence"]:
        assert sorted(re.findall("“side(.)", sentence)) == ["0", "1", "2"]
    assert told["sentence"].equals(again["sentence"])


def test_one_cluster_is_not_called_stable():
    assert not re.search(r"\bstable", words(blobs(100).cluster.report(k=1, **QUICK)))


def test_other_columns_are_profiled_but_names_and_chance_are_not_told(penguins):
    noise = np.random.default_rng(0).normal(size=len(penguins))
    birds = penguins.with_columns(noise=noise, tag=pl.int_range(pl.len()).cast(str), same=1)
    report = birds.cluster.report(BILL, k=3, **QUICK)
    profiled = set(report.profile["column"])
    assert {"species", "body_mass_g", "noise"} <= profiled
    assert not {"tag", "same"} & profiled
    also = " ".join(report.clusters["also"])
    assert set(re.findall(r"on species: [a-z ]+“(\w+)", also)) == set(penguins["species"])
    assert "noise" not in also


def test_embeddings_are_told_by_example():
    rng, topic = np.random.default_rng(0), np.arange(300) % 3
    vectors = rng.normal(size=(300, 24)) + 9 * np.eye(24)[topic]
    texts = [f"{['cats', 'tax', 'rain'][t]} <b>{i}" for i, t in enumerate(topic)]
    docs = pl.DataFrame({"id": range(300), "text": texts, "emb": vectors})
    report = docs.cluster.report("emb", metric="cosine", n_refs=2, n_resamples=5)
    assert report.examples.equals(docs.cluster.examples(report.model))
    assert len(re.findall(r"“\w+ <b>", words(report))) == 3 * 3
    assert "emb[" not in report.to_html()
    assert report.columns.filter(column="text")["role"].item() == "quoted"
    for again in (report, docs.with_columns(of=topic).cluster.report("emb", label="of")):
        topics = [set(re.findall("“(\\w+)", text)) for text in again.clusters["sentence"]]
        assert sorted(own[0].split()[0] for own in again.keywords["keywords"]) == [
            "cats",
            "rain",
            "tax",
        ]
        assert sorted(map(list, topics)) == [["cats"], ["rain"], ["tax"]]


def test_other_reports_name_no_row():
    frame = blobs(50, 50).with_columns(mail=pl.format("{}@mail.test", pl.int_range(pl.len())))
    assert "@mail.test" not in frame.cluster.report(k=2, **QUICK).to_html()


def test_a_model_is_reported_as_it_is_on_the_rows_at_hand():
    frame = blobs(200, 150, 100)
    model = frame.cluster.fit(k=5, algorithm="lloyd", n_init=1, seed=3)
    part = frame.head(300)
    report = part.cluster.report(model=model, n_resamples=5)
    counts = part.cluster.predict(model)["cluster"].value_counts().sort("cluster")
    assert report.model is model
    assert report.clusters["cluster", "rows"].rows() == counts.rows()
    assert "existing model" in words(report)
    exec(report.code, again := {"df": part, "model": model})
    assert again["report"].clusters.equals(report.clusters)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Int8, pl.Float64])
def test_a_label_column_is_reported_as_it_is(dtype):
    labels = pl.Series([7] * 60 + [3] * 39 + [None]).cast(str).cast(dtype)
    frame = blobs(60, 40).with_columns(segment=labels)
    report = frame.cluster.report(label="segment", scale="none")
    assert (report.model, report.choice, report.stability) == (None, None, None)
    assert report.clusters["rows"].to_list() == [39, 60]
    assert report.profile["column"].unique().sort().to_list() == ["a", "b"]
    widths = frame.cluster.silhouette("a", "b", label="segment", scale="none")["silhouette"]
    assert report.clusters["silhouette"][1] == pytest.approx(widths[:60].mean())
    assert report.rules.agreement == 1
    assert "no label: 1 row" in words(report)


def test_weights_count_in_shares_and_profiles():
    frame = blobs(50, 50).with_columns(w=np.repeat([3, 1], 50))
    report = frame.cluster.report(k=2, weights="w", **QUICK)
    assert report.clusters["rows", "share"].rows() == [(50, 0.75), (50, 0.25)]
    assert report.profile["overall"][0] == pytest.approx(np.average(frame["a"], weights=frame["w"]))


def test_a_weighted_model_is_reported_with_its_weights(tmp_path):
    frame = blobs(50, 50).with_columns(w=np.repeat([3, 1], 50))
    frame.cluster.fit(k=2, weights="w").save(tmp_path / "model.json")
    model = pk.KMeansModel.load(tmp_path / "model.json")
    assert frame.cluster.report(model=model).clusters["share"].to_list() == [0.75, 0.25]
    with pytest.warns(pk.ClusterWarning, match="fitted with weights"):
        assert frame.drop("w").cluster.report(model=model).clusters["share"][0] == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": True, "k": 2}, "`model`.*`k`"),
        ({"model": True, "scale": "minmax"}, "`model`.*`scale`"),
        ({"model": True, "label": "a"}, "`model`.*`label`"),
        ({"label": "a", "k_max": 4}, "`label`.*`k_max`"),
        ({"label": "nope"}, "`label`.*'nope'"),
        ({"label": "a"}, "`label`.*bin this"),
        ({"model": "model.json"}, "`model` is str"),
    ],
)
def test_existing_clusters_take_no_options_of_a_fit(options, message):
    frame = blobs(10, 10)
    if options.get("model") is True:
        options = options | {"model": frame.cluster.fit(k=2, scale="none")}
    with pytest.raises(pk.ClusterError, match=message):
        frame.cluster.report(**options)


def test_the_preparation_and_the_names_are_shown():
    frame = as_it_comes(800).drop("w")
    model = frame.cluster.fit(k=2, cyclic={"hour": 24}).with_names({0: "Loyal", 1: "Lapsed"})
    report = frame.cluster.report(model=model, n_resamples=2)
    text = words(report)
    assert all(treatment in text for treatment in model.preparation["treatment"])
    assert "counted in the nearest: 1 row." in text
    assert f"score ({(frame['score'] == -999).sum()} missing)" in text
    assert report.profile.filter(column="score")["mean"].min() > -10
    assert "id" not in report.profile["column"]
    for table in (report.clusters, report.profile, report.stability, report.rules.table):
        assert set(table["cluster"]) == {"Loyal", "Lapsed"}
    for chart in (*report.charts["overview"], *report.charts["profile"]):
        assert {"Loyal", "Lapsed"} <= set(Drawing(chart).texts)


def test_trimmed_rows_do_not_shake_the_clusters():
    frame = pl.concat([blobs(200, 150, 100), pl.DataFrame({"a": [900.0, 2], "b": [3.0, 700]})])
    assert frame.cluster.stability(k=3, outliers=0.05, n_resamples=5)["jaccard"].min() > 0.95
    assert "can be relied on" in repr(frame.cluster.report(k=3, outliers=0.05, **QUICK))


def test_many_clusters_are_not_resampled_and_the_page_says_so():
    frame = blobs(600)
    report = frame.head(100).cluster.report(model=frame.cluster.fit(k=60))
    assert report.stability is None
    assert "was not checked" in words(report)
    assert f"in {60 - len(report.clusters)} of its clusters" in words(report)


def test_limited_clusters_are_judged_as_they_are():
    report = blobs(400, 50).cluster.report(k=2, balanced=True, **QUICK)
    assert report.clusters["rows"].to_list() == [225, 225]
    assert "well separated, and few" not in words(report)
    assert "a limit on its number of rows" in words(report)


@pytest.mark.parametrize("name", ["cluster", "cluster_distance"])
def test_a_feature_may_have_the_name_of_an_output(name):
    frame = blobs(50, 50).rename({"a": name})
    report = frame.cluster.report(name, "b", k=2, **QUICK)
    assert report.profile["overall"][0] == pytest.approx(frame[name].mean())


def test_a_group_that_is_cut_in_two_is_not_called_separate():
    frame = blobs(200, 200, 200)
    assert "Partly." in words(frame.cluster.report(k=4, **QUICK))
    assert "others touch" in words(frame.cluster.kmeans(k=4).cluster.report(label="cluster"))


def test_a_column_without_a_name_is_a_row_label_unless_it_is_named():
    frame = blobs(50, 50).with_columns(t=np.repeat([0, 1], 50), key=np.arange(100) ** 2 % 97)
    frame = frame.rename({"key": ""})
    report = frame.cluster.report(k=2, truth="t", **QUICK)
    assert report.columns.filter(column="")["treatment"].item() == "left out: an identifier"
    assert frame.cluster.report("a", "", k=2, **QUICK).profile["column"][1] == ""


@pytest.mark.parametrize("k", [2, 3, 4, 30])
@pytest.mark.parametrize("spread", [1, 4])
def test_the_headline_has_the_grade_of_the_worst_check(k, spread):
    noise = np.random.default_rng(1).normal(0, spread, 450)
    frame = blobs(200, 150, 100).with_columns(pl.col("a") + noise, pl.col("b") + noise[::-1])
    page = frame.cluster.report(k=k, **QUICK).to_html()
    worst = max(re.findall(r'<dt class="(\w+)', page), key=["good", "fair", "poor"].index)
    assert f'class="verdict {worst}"' in page


def test_many_clusters_come_after_the_caveats_and_the_largest_first():
    of = np.repeat(range(14), 20 + np.arange(14))
    text = words(
        pl.DataFrame({"a": of + np.arange(len(of)) % 2 / 10, "of": of}).cluster.report(label="of")
    )
    parts = "How far to trust", "The ten largest", "33 rows", "24 rows", "The other 4", "23 rows"
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_an_unchecked_stability_outranks_a_tiny_cluster():
    of = np.repeat(range(52), [25] * 51 + [5])
    frame = pl.DataFrame({"a": of + np.arange(len(of)) % 5 / 100})
    report = frame.cluster.report(model=frame.cluster.fit(k=52, scale="none"))
    assert re.search("with care. Whether .* was not checked.* has only 5 rows", repr(report))


def test_zeros_and_ones_are_told_as_no_and_yes():
    frame = pl.DataFrame({"workday": [0] * 11 + [1] * 9, "of": [0] * 10 + [1] * 10})
    assert sentences(frame, "workday")[0] == "On workday: never (0%, against 45% overall)."


def test_a_share_that_is_nearly_the_overall_one_is_no_trait():
    organic = [np.arange(100) < count for count in (53, 81, 22)]
    frame = pl.DataFrame({"organic": np.concatenate(organic), "of": np.repeat(range(3), 100)})
    assert ["organic" in text for text in sentences(frame, "organic")] == [False, True, True]


def test_a_column_that_few_use_does_not_lead_but_may_mark_a_small_cluster():
    rng, of = np.random.default_rng(0), np.repeat(range(4), [600, 600, 150, 15])
    frame = pl.DataFrame(
        {
            "food": rng.normal(np.array([0, 4, 8, 4])[of]),
            "candles": rng.normal(np.array([0, 0, 2.5, 0])[of]),
            "boats": rng.normal(np.array([0, 0, 0, 5])[of]),
            "of": of,
        }
    )
    told = sentences(frame)
    assert told[2].startswith("Highest food")
    assert "highest boats" in told[3].lower()


def test_rules_are_in_words_and_a_coin_toss_is_left_out():
    plans = ["a != null"] * 100 + [*"bc"] * 50
    sure = pl.DataFrame({"plan": plans, "of": [0] * 100 + [1] * 100})
    assert 'plan is not "a != null"' in words(sure.cluster.report("plan", label="of"))
    unsure = sure.with_columns(of=pl.Series([0] * 100 + [1, 1, 2, 2] * 25))
    text = words(unsure.cluster.report("plan", label="of"))
    assert "50.0% of the rows meet none" in text
    assert "plan is not" not in text
