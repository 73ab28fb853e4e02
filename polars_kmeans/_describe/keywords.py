"""The words and phrases that set each cluster's texts apart, in any language that has spaces."""

from collections import defaultdict

import numpy as np
import polars as pl

from polars_kmeans._data.frames import Column
from polars_kmeans._view.labelled import Group, Labelled, is_text, unit_weight
from polars_kmeans.errors import ClusterError, check_count

# A word, with any hyphens and apostrophes inside it, or else a mark that ends a phrase.
_TOKEN = r"\w+(?:['-]\w+)*|[^\w ]"
_LEAST_LIFT = 3  # a keyword is this many times as common in its cluster as in the others
_SEVERAL = 1.5  # texts: more than one, whatever the rounding of their weights
_GRAIN = 2.0**-20  # of a weight: its multiples add up exactly, so a tie is one in any order
_FEW_TEXTS = 10  # in a larger cluster, a word that one text has may well be a customer's name
_BOUND = 0.1  # of all uses of either word: "new york" has so many of "new", "a refund" not of "a"
_CANDIDATES = 4  # for each keyword that is wanted: the best words, of which phrases are made


def keywords(labelled: Labelled, text: Column, n: int) -> pl.DataFrame:
    """The verb `keywords`."""
    check_count("n", n, most=10_000)
    columns = labelled.columns((text,))
    if len(columns) > 1:
        raise ClusterError(
            f"`text` selects {len(columns)} columns, and takes one. Join them with "
            "`pl.concat_str(..., separator='. ', ignore_nulls=True)`."
        )
    return pl.concat(g.keyed(group_keywords(g, int(n))) for g in labelled.collect(columns))


def group_keywords(group: Group, n: int) -> pl.DataFrame:
    """Each `cluster` and its `keywords`, from the group's one column of text."""
    texts = _texts(group)
    words = _best_words(texts, _CANDIDATES * n)
    phrases = _common_phrases(texts, words)
    of_cluster = words.partition_by("code", as_dict=True)
    lists = [
        _chosen(of_cluster.get((code,), words.clear())["word"], phrases[code])[:n]
        for code in range(len(group.labels.levels))
    ]
    found = pl.Series(lists, dtype=pl.List(pl.String))
    return pl.DataFrame({"cluster": group.labels.levels, "keywords": found})


def _texts(group: Group) -> pl.DataFrame:
    """The labelled rows that have any `tokens`, with their cluster's `code` and their `weight`."""
    (values,), labels = group.columns, group.labels
    if not (is_text(values.dtype) or values.dtype == pl.Null):
        raise ClusterError(
            f"`text` names {values.name!r}, which is {values.dtype}. Name a column of text."
        )
    # In units of one row, so that light weights do not pass for a lack of evidence.
    weights = 1.0 if labels.weights is None else labels.weights / unit_weight(labels.weights)
    weights = np.maximum(np.round(weights / _GRAIN), weights > 0) * _GRAIN
    text = values.alias("text").cast(pl.String)
    table = pl.DataFrame({"text": text, "code": labels.codes.astype(np.int16), "weight": weights})
    return (
        table.lazy()
        .filter(pl.col("code") < len(labels.levels))
        .select("code", "weight", tokens=_plain(pl.col("text")).str.extract_all(_TOKEN))
        .filter(pl.col("tokens").list.len() > 0)
        .collect(engine="streaming")
    )


def _plain(text: pl.Expr) -> pl.Expr:
    """One spelling for each word: in lower case, with one kind of accent and of apostrophe."""
    beyond_ascii = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text)
    composed = beyond_ascii.str.normalize("NFC").str.replace_all("\u2019", "'", literal=True)
    return pl.coalesce(composed, text).str.to_lowercase()


def _best_words(texts: pl.DataFrame, most: int) -> pl.DataFrame:
    """Each cluster's most telling words, from the best.

    A word's score is its share of the cluster's texts, times the squared logarithm of its lift
    over the other clusters. So it must be both common here and rare elsewhere, and no list of
    stop words is needed. A text that repeats a word counts once.
    """
    sizes = texts.group_by("code").agg(size=pl.sum("weight"))
    rows, size = pl.col("rows"), pl.col("size")
    other_rows, other_size = pl.col("everywhere") - rows, sizes["size"].sum() - size
    share = rows / size
    # Half a row is added, as a word that the other texts lack is only known to be rare there.
    lift = share / ((other_rows + 0.5) / (other_size + 0.5))
    is_telling = share > _LEAST_LIFT * other_rows / other_size
    is_shared = (rows > _SEVERAL) | (size <= _FEW_TEXTS)
    return (
        texts.lazy()
        .select("code", "weight", word=pl.col("tokens").list.unique())
        .explode("word")
        .group_by("code", "word")
        .agg(rows=pl.sum("weight"))
        .collect(engine="streaming")
        .join(sizes, on="code")
        .with_columns(everywhere=rows.sum().over("word"))
        .filter(is_telling, is_shared)
        .filter(pl.col("word").str.contains(r"[\p{L}\p{N}]"))
        .with_columns(score=(share * lift.log1p() ** 2).round_sig_figs(9))
        .sort("code", "score", "word", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("code") < most)
    )


def _common_phrases(
    texts: pl.DataFrame, words: pl.DataFrame
) -> dict[int, dict[str, list[tuple[str, str]]]]:
    """For each cluster and word, the pairs of its best words in which it mostly stands."""
    position = pl.col("position")
    found = (
        texts.lazy()
        .with_row_index("row")
        .explode("tokens")
        .rename({"tokens": "word"})
        .with_row_index("position")
        .join(words.lazy(), on=["code", "word"], how="semi")
        .collect(engine="streaming")
    )
    counts = (
        found.sort(position)
        .with_columns(following=pl.col("word").shift(-1))
        .filter(position.diff(-1) == -1, pl.col("row").diff(-1) == 0)
        .filter(pl.col("word") != pl.col("following"))
        .unique(["row", "word", "following"])
        .group_by("code", "word", "following")
        .agg(rows=pl.sum("weight"))
        .filter(pl.col("rows") > _SEVERAL)
    )
    uses = {
        (code, word): own for code, word, *own in words["code", "word", "rows", "everywhere"].rows()
    }
    phrases: dict[int, dict[str, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for code, first, second, rows in counts.sort(-pl.col("rows"), "word", "following").rows():
        here, everywhere = zip(uses[code, first], uses[code, second], strict=True)
        for word, own in zip((first, second), here, strict=True):
            if rows > own / 2 and rows >= _BOUND * max(everywhere):
                phrases[code][word].append((first, second))
    return phrases


def _chosen(words: pl.Series, phrases: dict[str, list[tuple[str, str]]]) -> list[str]:
    """The words in order, each as its commonest phrase if it has one. No word is said twice."""
    chosen: list[str] = []
    said: set[str] = set()
    for word in words:
        if word not in said:
            term = next((pair for pair in phrases[word] if said.isdisjoint(pair)), (word,))
            chosen.append(" ".join(term))
            said.update(term)
    return [term for term in chosen if any(map(str.isalpha, term))]  # a bare number says nothing
