"""The words that set each cluster's texts apart."""

import numpy as np
import polars as pl
import pytest

import polars_kmeans as pk


def frame_of(*clusters):
    rows = [(text, cluster) for cluster, texts in enumerate(clusters) for text in texts]
    return pl.DataFrame(rows, {"text": pl.String, "cluster": pl.Int32}, orient="row")


def keywords(*clusters, n=8):
    return frame_of(*clusters).cluster.keywords("text", n)["keywords"].to_list()


def tickets(*topics, n=60):
    """Each text has its topic among words that all topics share."""
    rng, filler = np.random.default_rng(0), ["the", "my", "is", "please", "help", "a", "to"]
    return [
        [
            " ".join([*rng.choice(filler, 3), rng.choice(words), *rng.choice(filler, 3)])
            for _ in range(n)
        ]
        for words in topics
    ]


def test_topic_words_and_phrases_are_found_and_shared_words_are_not():
    found = keywords(*tickets(["refund", "refund", "exchange rate"], ["password"], ["e-mail"]))
    assert found == [["refund", "exchange rate"], ["password"], ["e-mail"]]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["Die Größe passt", "die GRÖẞE!"], ["Die Tür klemmt", "die Tür"], ["größe", "tür"]),
        (["Моя карта", "КАРТА моя"], ["мой счёт, моя", "Счёт?"], ["карта", "счёт"]),  # noqa: RUF001
        (["मेरा खाता", "खाता बंद"], ["मेरा पैसा", "पैसा वापस"], ["खाता", "पैसा"]),
        (["أريد بطاقة", "بطاقة جديدة"], ["أريد تحويل", "تحويل سريع"], ["بطاقة", "تحويل"]),
        (["카드 분실", "새 카드"], ["환불 요청", "새 환불"], ["카드", "환불"]),
        (["un caf\u00e9", "le cafe\u0301"], ["un l\u2019eau", "de l'eau"], ["café", "l'eau"]),
    ],
)
def test_any_language_that_has_spaces(first, second, expected):
    assert keywords(first, second, n=1) == [[word] for word in expected]


def test_a_text_counts_a_word_once_and_one_text_makes_no_keyword():
    first, second = tickets(["refund"], ["password"])
    assert keywords([*first, "Jane Doe " * 500], second) == [["refund"], ["password"]]


def test_a_phrase_stays_within_a_sentence_and_a_text():
    for texts in (["late. parcel"] * 3, ["late\nparcel"] * 3, ["late", "parcel"] * 3):
        assert keywords(texts, ["other"] * 3)[0] == ["late", "parcel"]
    assert keywords(["late  parcel"] * 3, ["other"] * 3)[0] == ["late parcel"]


def test_a_number_counts_only_in_a_phrase():
    assert keywords(["error 404, 2024"] * 3, ["other"] * 3)[0] == ["error 404"]


def test_a_cluster_with_nothing_of_its_own_has_an_empty_list():
    assert keywords(["same"] * 3, ["same"] * 3, [None, "", "?!"]) == [[], [], []]
    assert keywords([None], [None]) == [[], []]
    assert keywords(["all alone"] * 3) == [[]]


def test_row_order_weights_and_rows_without_a_label():
    frame = frame_of(*tickets([*"bcdefghijk"], [*"ghijklmnop"], n=40))
    frame = frame.with_columns(w=pl.int_range(pl.len()) % 3 + 1)
    copies = frame[np.arange(80).repeat(frame["w"].to_numpy())].sample(
        fraction=1, shuffle=True, seed=0
    )
    stray = pl.concat([copies, copies.with_columns(cluster=None)], how="vertical_relaxed")
    assert frame.cluster.keywords("text", weights="w").equals(stray.lazy().cluster.keywords("text"))
    light = frame.with_columns(w=0.001).cluster.keywords("text", weights="w")
    assert light.equals(frame.cluster.keywords("text"))


@pytest.mark.parametrize("weight", [0.001, 0.003, 0.007, 0.01, 0.1, 0.3, 1 / 3, 0.7])
def test_rounding_in_light_weights_breaks_no_tie(weight):
    frame = frame_of(*tickets([*"bcdefghijk"], [*"ghijklmnop"], n=40))
    expected = frame.cluster.keywords("text")
    for seed in range(5):
        shuffled = frame.sample(fraction=1, shuffle=True, seed=seed).with_columns(w=weight)
        assert shuffled.cluster.keywords("text", weights="w").equals(expected)


def test_groups_awkward_names_and_markup():
    texts = ["<b>card</b>", "(card|.*)", "<b>loan</b>", "loan\\"]
    frame = pl.DataFrame({"^t.*$": texts * 2, "word": [*"aabb"] * 2, "code": [1] * 4 + [2] * 4})
    table = frame.cluster.keywords("^t.*$", 1, label="word", by="code")
    assert table.columns == ["code", "cluster", "keywords"]
    assert table["keywords"].to_list() == [["card"], ["loan"]] * 2


@pytest.mark.parametrize(
    ("text", "n", "message"),
    [
        ("cluster", 8, "Name a column of text"),
        ("txt", 8, "not a column"),
        (["text", "cluster"], 8, "takes one"),
        ("text", 0, "`n` is 0"),
    ],
)
def test_bad_arguments(text, n, message):
    with pytest.raises(pk.ClusterError, match=message):
        frame_of(["a"], ["b"]).cluster.keywords(text, n)
