"""Draw the charts of the README and the manual. Needs the `export` extra.

docs/images/report.png is a screenshot of the page that examples/customers.py writes.

Usage: python examples/gallery.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import polars_kmeans as pk

ROOT = Path(__file__).parent.parent
BILL = ["bill_length_mm", "bill_depth_mm"]
BODY = [*BILL, "flipper_length_mm", "body_mass_g"]


def meters() -> pk.Cluster:
    """The made-up load curves of docs/curves.md, clustered by their shape."""
    random = np.random.default_rng(0)
    peaks, sizes = random.choice([7, 13, 19], (600, 1)), random.lognormal(0, 0.5, (600, 1))
    shapes = 1 + 3 * np.exp(-((np.arange(24) - peaks) ** 2) / 8)
    loads = pk.Cluster(pl.DataFrame({"load": sizes * random.normal(shapes, 0.2)}))
    return pk.Cluster(loads.kmeans("load", k=3, metric="correlation"))


def main(folder: Path) -> None:
    penguins = pk.Cluster(pl.read_csv(ROOT / "data/penguins.csv", null_values="NA"))
    iris = pk.Cluster(pl.read_csv(ROOT / "data/iris.csv"))
    birds = pk.Cluster(penguins.kmeans(BILL, k=3, scale="zscore"))
    flowers = pk.Cluster(iris.kmeans(k=3, scale="zscore"))
    customers = pk.Cluster(pl.read_csv(ROOT / "data/customers.csv"))
    found = pk.Cluster(customers.kmeans(k="auto"))
    model = customers.fit(k="auto").with_names({0: "Occasional", 1: "Loyal", 2: "Lapsed"})
    charts = {
        "customers": found.plot.scatter("days_since", "spend"),
        "customers_scatter": customers.plot.scatter("days_since", "spend", model=model),
        "customers_box": customers.plot.box(model=model),
        "rules": customers.rules(model=model).plot(),
        "scatter": birds.plot.scatter(BILL),
        "components": flowers.plot.scatter(),
        "scatter3d": flowers.plot.scatter3d("Sepal.Length", "Sepal.Width", "Petal.Length"),
        "box": birds.plot.box(BILL),
        "curves": meters().plot.curves("load"),
        "bar": birds.plot.bar("island", "sex"),
        "profile": birds.plot.profile(BODY, "island"),
        "silhouette": birds.plot.silhouette(BILL, scale="zscore"),
        "steps": penguins.plot.steps(BILL, k=3, scale="zscore"),
        "choice": penguins.choose_k(BILL, scale="zscore").plot(),
        "flows": penguins.choose_k(BILL, scale="zscore").plot("flows"),
        "confusion": birds.confusion("species").plot(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, chart in charts.items():
        chart.save(folder / f"{name}.png", scale_factor=1.25)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "docs/images")
