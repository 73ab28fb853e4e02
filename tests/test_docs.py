"""The README, the manual and the examples run as written, and print what they show.

With UPDATE_DOCS=1 in the environment, the pages are given the output of today instead.
"""

import os
import re
import runpy
import sys
from pathlib import Path

import polars as pl
import pytest

import polars_kmeans as pk

pytestmark = pytest.mark.usefixtures("beside_the_data")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PRINTS = {
    "anomalies": "shape: (2, 6)",
    "customers": "3 clusters in 2,000 rows",
    "demo": "KChoice: k=3",
    "gallery": "",
    "iris": "WCSS: 138.888",
    "territories": "shape: (8, 3)",
    "warehouse": "2,000 of 2,000 labels",
    "make_customers": "",
    "penguins": "silhouette 3, gap 3",
}
SNIPPET = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n*```text\n(?P<output>.*?)^```)?", re.DOTALL | re.MULTILINE
)


def with_output(text, names, capsys):
    """Run a page's Python blocks, and put what each prints in the text block right after it."""

    def run(snippet):
        exec(snippet["code"], names)
        lines = capsys.readouterr().out.rstrip().splitlines()
        if snippet["output"] is None:
            return snippet[0]
        head = text[snippet.start() : snippet.start("output")]
        return head + "".join(f"{line.rstrip()}\n" for line in lines) + "```"

    return SNIPPET.sub(run, text)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if b"```python" in page.read_bytes()],
    ids=lambda page: page.name,
)
def test_snippets_print_what_the_page_shows(page, request, capsys):
    text = page.read_text("utf-8")
    names = {"client": request.getfixturevalue("client")} if "client=client" in text else {}
    with pl.Config():  # which undoes a page's settings
        today = with_output(text, names, capsys)
    if os.environ.get("UPDATE_DOCS") == "1":
        page.write_text(today, "utf-8")
    assert page.read_text("utf-8") == today


def test_only_a_text_block_right_after_code_is_its_output(capsys):
    page = "```python\nx = 2\n```\n\nSo:\n\n```text\n1\n```\n\n"
    page += "```python\nprint(x)\n```\n\n```text\n{}\n```\n"
    assert with_output(page.format("stale"), {}, capsys) == page.format(2)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_run(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [path.name, "output"])
    runpy.run_path(str(path), run_name="__main__")
    assert PRINTS[path.stem] in capsys.readouterr().out
    assert path.stem == "anomalies" or any(Path("output").iterdir())


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    owners = pk.Cluster, pk.ClusterExpr, pk.KMeansModel, pk.KChoice, pk.Confusion, pk.Report
    names = [*pk.__all__, *(name for owner in owners for name in dir(owner) if name[0] != "_")]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []
