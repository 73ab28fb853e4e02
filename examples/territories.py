"""Divide a country into sales territories of equal population. Needs the `export` extra.

Usage: python examples/territories.py [FOLDER]
"""

import sys
from pathlib import Path

import altair as alt
import numpy as np
import polars as pl

import polars_kmeans as pk

K = 8
# Latitude, longitude, radius in degrees, and share of the districts
CITIES = np.array([(45.0, 11.2, 0.45, 0.3), (47.3, 15.6, 0.35, 0.15), (44.2, 16.4, 0.25, 0.05)])


def districts(count: int = 4500) -> pl.DataFrame:
    """A made-up island, with three cities and thinly settled land between them."""
    rng = np.random.default_rng(0)
    angle, depth = rng.uniform(0, 2 * np.pi, count), np.sqrt(rng.random(count))
    coast = 1 + 0.15 * np.sin(3 * angle + 5.5) + 0.07 * np.sin(7 * angle)
    inland = (depth * coast)[:, None] * np.column_stack([np.sin(angle), np.cos(angle)])
    home = rng.choice(len(CITIES) + 1, count, p=[*CITIES[:, 3], 1 - CITIES[:, 3].sum()])
    urban, city = home < len(CITIES), CITIES[home % len(CITIES)]
    in_city = city[:, :2] + city[:, 2:3] * [0.7, 1] * rng.normal(size=(count, 2))
    places = np.where(urban[:, None], in_city, [45.7, 13.7] + inland * [2.8, 4.4])
    people = np.where(urban, 2500, 700) * rng.lognormal(0, 0.5, count)
    return pl.DataFrame({"lat": places[:, 0], "lon": places[:, 1], "people": people.astype(int)})


def draw(places: pl.DataFrame, model: pk.KMeansModel, title: str) -> alt.LayerChart:
    """A dot for each district, and each territory's population at its centre."""
    position = {"longitude": "lon:Q", "latitude": "lat:Q"}
    dots = (
        alt.Chart(pk.Cluster(places).predict(model))
        .mark_circle(opacity=0.7)
        .encode(
            **position,
            color=alt.Color("cluster:N", legend=None),
            size=alt.Size("people:Q", legend=None, scale=alt.Scale(range=[6, 60])),
        )
    )
    centers = alt.Chart(model.centers.with_columns(people=model.clusters["size"])).encode(
        **position, text=alt.Text("people:Q", format=".3s")
    )
    font = {"fontSize": 12, "fontWeight": "bold"}
    halo = centers.mark_text(**font, stroke="white", strokeWidth=3, strokeJoin="round")
    layers = dots + halo + centers.mark_text(**font)
    return layers.project("mercator").properties(title=title, width=460, height=400)


def main(folder: Path) -> None:
    places = districts()
    nearest = pk.Cluster(places).fit("lat", "lon", k=K, weights="people")
    equal = pk.Cluster(places).fit("lat", "lon", k=K, weights="people", balanced=True)
    print(equal.clusters)
    folder.mkdir(parents=True, exist_ok=True)
    maps = draw(places, nearest, "Without limits") | draw(places, equal, "balanced=True")
    maps.save(folder / "territories.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
