"""Saved models of format 2 keep their labels and their outliers.

Release 0.2 fitted the models here to the first 120 of `rows.csv`, and gave all rows `labels.csv`.
"""

from pathlib import Path

import polars as pl
import pytest

import polars_kmeans as pk

HERE = Path(__file__).parent
ROWS = pl.read_csv(HERE / "rows.csv")
LABELS = pl.read_csv(HERE / "labels.csv")


@pytest.mark.parametrize("name", LABELS.columns[::2])
def test_a_saved_model_labels_as_it_did(name):
    kind = pk.GroupedModel if name == "grouped" else pk.KMeansModel
    found = ROWS.cluster.predict(kind.load(HERE / f"{name}.json"), flag_outliers=True)
    expected = LABELS.select(name, f"{name}_outlier")
    assert found.select("cluster", "cluster_outlier").rows() == expected.rows()
