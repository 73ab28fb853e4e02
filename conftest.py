"""What the tests and the docstrings' examples share."""

import json
from pathlib import Path

import polars as pl
import pytest

import polars_kmeans as pk

ROOT = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--heavy", action="store_true", help="also run the tests marked heavy")


def pytest_runtest_setup(item):
    if item.get_closest_marker("heavy") and not item.config.getoption("--heavy"):
        pytest.skip("slow, or needs a heavy program: `.ci/run` installs those and passes --heavy")


@pytest.fixture(scope="session")
def penguins():
    return pl.read_csv(ROOT / "data/penguins.csv", null_values="NA")


@pytest.fixture(scope="session")
def iris():
    return pl.read_csv(ROOT / "data/iris.csv")


@pytest.fixture(scope="session")
def r_results():
    return json.loads((ROOT / "tests/r_results.json").read_text())


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace, penguins):
    doctest_namespace.update(pl=pl, pk=pk, penguins=penguins)
