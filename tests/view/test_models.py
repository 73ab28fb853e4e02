"""Every verb that reads labels sees a frame through its model in the same way."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_kmeans as pk


@pytest.fixture(scope="module")
def people():
    """Two groups in age and spend. In each, a tenth of the ages are -999."""
    rng = np.random.default_rng(0)
    older = np.arange(400) % 2
    age = np.where(np.arange(400) % 20 < 2, -999, rng.normal(30 + 30 * older, 3).round(1))
    return pl.DataFrame(
        {
            "age": age,
            "spend": rng.normal(100 + 100 * older, 5),
            "kind": np.where(older, "older", "young"),
            "shop": np.where(np.arange(400) < 200, "north", "south"),
        }
    )


@pytest.fixture(scope="module")
def model(people):
    return people.cluster.fit("age", "spend", k=2)


READERS = {
    "profile": lambda verbs, **given: verbs.profile(**given),
    "confusion": lambda verbs, **given: verbs.confusion("kind", **given).table,
    "silhouette": lambda verbs, **given: verbs.silhouette(**given).select("silhouette"),
    **{
        f"plot.{name}": lambda verbs, name=name, **given: pl.DataFrame(
            {"data": [str([*getattr(verbs.plot, name)(**given).to_dict()["datasets"].values()])]}
        )
        for name in ("scatter", "box", "bar", "profile", "silhouette")
    },
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize("by", [None, "shop"])
def test_a_model_supplies_the_labels_and_groups_that_a_frame_lacks(people, read, by):
    model = people.cluster.fit("age", "spend", k=2, by=by)
    expected = read(people.cluster.predict(model).cluster, model=model, by=by)
    assert_frame_equal(read(people.cluster, model=model), expected)


def test_a_profile_leaves_out_the_missing_codes_of_its_model(people, model):
    known = people.cluster.predict(model).filter(pl.col("age") > 0)
    expected = known.group_by("cluster").agg(pl.mean("age")).sort("cluster")["age"]
    found = people.cluster.profile("age", model=model)
    assert found["mean"].to_list() == pytest.approx(expected.to_list())


def test_a_named_label_column_wins_over_the_model(people, model):
    own = people.with_columns(cluster="shop")
    assert {*own.cluster.profile(model=model)["cluster"]} == {"north", "south"}
    rules = own.cluster.rules("shop", label="cluster", model=model)
    assert ({*rules.table["cluster"]}, rules.agreement) == ({"north", "south"}, 1)


def test_each_group_is_measured_by_its_own_model(people):
    frame = people.with_columns(pl.col("spend") * pl.when(shop="north").then(1).otherwise(9))
    models = frame.cluster.fit("age", "spend", k=2, by="shop", scale="zscore")
    alone = [
        frame.filter(shop=shop).cluster.silhouette(model=models[shop])
        for shop in ("north", "south")
    ]
    assert_frame_equal(frame.cluster.silhouette(model=models), pl.concat(alone))
    with pytest.raises(pk.ClusterError, match=r"the model's groups are \['shop'\]"):
        frame.cluster.profile(model=models, by="kind")


def test_a_feature_called_cluster_is_not_taken_for_the_labels():
    frame = pl.DataFrame({"cluster": [0, 2, 10, 12]})
    found = frame.cluster.profile(model=frame.cluster.fit("cluster", k=2))
    assert found.select("cluster", "mean").rows() == [(0, 1), (1, 11)]


def test_what_is_no_model_is_refused(people):
    with pytest.raises(pk.ClusterError, match="`model` is str"):
        people.cluster.profile(model="model.json")


def test_a_weighted_model_supplies_its_weights(people):
    frame = people.with_columns(w=pl.int_range(pl.len()) % 5)
    model = frame.cluster.fit("spend", k=2, weights="w")
    sizes = frame.cluster.profile(model=model)["size"]
    assert sizes.to_list() == model.clusters["size"].to_list()
    assert people.cluster.outcomes("spend", model=model)["rows"].sum() == 400
