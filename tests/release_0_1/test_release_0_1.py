"""What users of release 0.1 have keeps working: their programs and their saved models.

That release fitted the models here to the first 80 of `rows.csv`, and gave all rows `labels.csv`.
"""

import re
from pathlib import Path

import polars as pl
import pytest

import polars_kmeans as pk

HERE = Path(__file__).parent
ROWS = pl.read_csv(HERE / "rows.csv", try_parse_dates=True)
LABELS = pl.read_csv(HERE / "labels.csv")
MANUAL = (HERE / "manual.txt").read_text("utf-8")
PAGES = dict(re.findall(r"^## (\S+)\n\n```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", LABELS.columns)
def test_a_saved_model_labels_as_it_did(name, run, tmp_path):
    loaded = pk.KMeansModel.load(HERE / f"{name}.json")
    loaded.save(tmp_path / "again.json")
    for model in (loaded, pk.KMeansModel.load(tmp_path / "again.json")):
        assert run(ROWS, "predict", model)["cluster"].to_list() == LABELS[name].to_list()


@pytest.mark.usefixtures("beside_the_data")
@pytest.mark.parametrize("page", PAGES)
def test_the_manual_still_runs(page, request):
    names = {"client": request.getfixturevalue("client")} if "client=" in PAGES[page] else {}
    exec(PAGES[page], names)
    assert names["pl"] is pl
