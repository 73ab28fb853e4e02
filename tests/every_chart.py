"""One of each chart and result. Under `streamlit run`, a page that shows them all."""

from functools import partial
from pathlib import Path

import polars as pl

import polars_kmeans as pk

BILL = ["bill_length_mm", "bill_depth_mm"]
BODY = [*BILL, "flipper_length_mm", "body_mass_g"]


def read_penguins():
    return pl.read_csv(Path(__file__).parent.parent / "data/penguins.csv", null_values="NA")


def results():
    penguins = read_penguins()
    model = penguins.cluster.fit(BILL, k=3, scale="zscore")
    birds, numbered = penguins.cluster.predict(model), penguins.with_row_index()
    return {
        pk.KMeansModel: model,
        pk.GroupedModel: penguins.cluster.fit(BILL, k=2, by="island"),
        pk.KChoice: penguins.cluster.choose_k(BILL, k_max=5, scale="zscore", n_refs=5),
        pk.Confusion: birds.cluster.confusion("species"),
        pk.Transitions: numbered.head(300).cluster.transitions(
            numbered.tail(300).with_columns(pl.col(BILL[0]) + 3), on="index", model=model
        ),
        pk.Drift: penguins.filter(island="Dream").cluster.drift(model),
        pk.Rules: birds.cluster.rules(BILL, "island"),
        pk.Report: penguins.cluster.report(BILL, k=3, outcome="sex", n_refs=5, n_resamples=5),
    }


def charts(results):
    birds = read_penguins().cluster.predict(results[pk.KMeansModel])
    plot, scaled = birds.cluster.plot, birds.cluster.scale(BODY)
    # Vega refuses this word as a key, so no name or label of the user's may become one.
    odd = birds.rename({BILL[0]: "then"}).with_columns(pl.col("species").replace("Adelie", "then"))
    makers = {
        "scatter": partial(plot.scatter, BILL),
        "components": partial(plot.scatter, BODY),
        "groups": partial(plot.scatter, BILL, by="island"),
        "scatter3d": partial(plot.scatter3d, BODY[:3]),
        "box": partial(plot.box, BODY),
        "bar": partial(plot.bar, "island", "sex"),
        "curves": partial(scaled.cluster.plot.curves, BODY),
        "profile": partial(plot.profile, BODY, "island"),
        "silhouette": partial(plot.silhouette, BILL, scale="zscore"),
        "steps": partial(plot.steps, BILL, k=3, scale="zscore"),
        "choice": results[pk.KChoice].plot,
        "gap": partial(results[pk.KChoice].plot, "gap"),
        "flows": partial(results[pk.KChoice].plot, "flows"),
        "confusion": results[pk.Confusion].plot,
        "transitions": results[pk.Transitions].plot,
        "drift": results[pk.Drift].plot,
        "rules": results[pk.Rules].plot,
        "odd_names": partial(odd.cluster.plot.scatter, "then", BILL[1], label="species"),
    }
    (outcome,), (box_tile, *_) = map(results[pk.Report].charts.get, ["outcomes", "distributions"])
    return {name: make() for name, make in makers.items()} | {"outcome": outcome, "tile": box_tile}


if __name__ == "__main__":
    import streamlit as st

    found = results()
    for name, chart in charts(found).items():
        st.container(key=name).altair_chart(chart)
    for kind, result in found.items():
        st.container(key=kind.__name__).write(result)
    st.text("The end")
