"""What users of each release have keeps working: their programs and their saved models.

Each release fitted the models in its folder to the first rows of `rows.csv`, and gave all of those
rows the `labels.csv` beside them. They are of the formats 1, 2 and 3.
"""

import re
from pathlib import Path

import polars as pl
import pytest

import polars_kmeans as pk

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("release_*/*.json"))
PAGES = {
    f"{manual.parent.name}/{page}": code
    for manual in sorted(HERE.glob("release_*/manual.txt"))
    for page, code in re.findall(
        r"^## (\S+)\n\n```python\n(.*?)^```", manual.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_labels_as_it_did(path, run, tmp_path):
    rows = pl.read_csv(path.with_name("rows.csv"), try_parse_dates=True)
    expected = pl.read_csv(path.with_name("labels.csv")).select(f"^{path.stem}(_outlier)?$")
    kind = pk.GroupedModel if path.stem == "grouped" else pk.KMeansModel
    loaded = kind.load(path)
    loaded.save(tmp_path / "again.json")
    for model in (loaded, kind.load(tmp_path / "again.json")):
        found = run(rows, "predict", model, flag_outliers=expected.width == 2)
        assert found.select("^cluster(_outlier)?$").rows() == expected.rows()


def test_a_model_of_format_2_still_says_what_was_done():
    model = pk.KMeansModel.load(HERE / "release_0_2/default.json")
    assert model.preparation.filter("used").select("column", "treatment").rows() == [
        ("spent", "logarithm, standardised"),
        ("score", "-999 taken as missing, standardised"),
        ("age", "1 outlier set aside, standardised"),
    ]


@pytest.mark.usefixtures("beside_the_data")
@pytest.mark.parametrize("page", PAGES)
def test_the_manual_still_runs(page, request):
    names = {"client": request.getfixturevalue("client")} if "client=" in PAGES[page] else {}
    with pl.Config():  # which undoes a page's settings
        exec(PAGES[page], names)
    assert names["pl"] is pl
