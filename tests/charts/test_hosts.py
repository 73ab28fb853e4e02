"""Every chart where people see it: under the Vega that notebooks load, and in Streamlit.

Both must draw the marks that vl-convert does, whose pictures the other tests examine.
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import every_chart
import pytest
from rendering import QUIET_CHROMIUM, Drawing, records

import polars_kmeans as pk

pytestmark = pytest.mark.xdist_group("hosts")  # one Streamlit server serves them all

KINDS = ["symbol", "rect", "rule", "line", "area", "text"]
# The data marks that lie within the page's column.
VISIBLE_MARKS = """svg => {
  const frame = svg.closest(".stVerticalBlock").getBoundingClientRect();
  return [...svg.querySelectorAll(".role-mark > *")]
    .filter(mark => {
      const box = mark.getBoundingClientRect();
      const inside = box.left >= frame.left - 1 && box.right <= frame.right + 1
        && box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1;
      return inside && mark.getAttribute("opacity") != "0";
    })
    .map(mark => mark.parentNode.classList[0].replace("mark-", ""));
}"""


@pytest.fixture(scope="module")
def results():
    return every_chart.results()


@pytest.fixture(scope="module")
def charts(results):
    return every_chart.charts(results)


def counted(drawing):
    return +Counter({kind: len(drawing.marks(kind)) for kind in KINDS})


def elements(drawing):
    """The number of SVG elements of each kind. A line or an area is one, whatever its points."""
    paths = Counter(kind for kind in drawing.series if kind in ("line", "area"))
    return Counter({kind: paths.get(kind, count) for kind, count in counted(drawing).items()})


def test_every_chart_and_result_is_covered(charts, results):
    plots = {name for name in dir(every_chart.read_penguins().cluster.plot) if name[0] != "_"}
    assert plots <= {*charts}
    exported = (getattr(pk, name) for name in pk.__all__)
    assert {kind for kind in exported if hasattr(kind, "_repr_html_")} <= {*results}


def test_no_table_of_a_chart_holds_a_list(charts):
    for name, chart in charts.items():
        cells = (cell for row in records(chart) for cell in row.values())
        assert not any(isinstance(cell, list | dict) for cell in cells), name


@pytest.mark.heavy
def test_the_newest_vega_draws_every_chart(charts, tmp_path):
    packages = ["vega@6", "vega-lite@6"]
    subprocess.run(["npm", "install", "--no-audit", "--prefix", tmp_path, *packages], check=True)
    script = shutil.copy(Path(__file__).with_name("draw_with_vega.mjs"), tmp_path)
    specifications = json.dumps({name: chart.to_dict() for name, chart in charts.items()})
    scenes = json.loads(subprocess.check_output(["node", script], input=specifications, text=True))
    assert {name: scene for name, scene in scenes.items() if isinstance(scene, str)} == {}
    for name, chart in charts.items():
        assert counted(Drawing(scene=scenes[name])) == counted(Drawing(chart)) != {}, name


@pytest.fixture(scope="module")
def streamlit_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "server.address": "127.0.0.1",
        "server.port": port,
        "server.headless": "true",
        "server.fileWatcherType": "none",
        "browser.serverAddress": "127.0.0.1",  # or it looks up the machine's public address
        "browser.gatherUsageStats": "false",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "streamlit", "run", every_chart.__file__, *flags]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None and not is_open(port):
                time.sleep(0.2)
            yield port
        finally:
            server.kill()


def is_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def page(streamlit_port):
    from playwright.sync_api import sync_playwright

    address = f"http://127.0.0.1:{streamlit_port}/"
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        page = browser.new_page(viewport={"width": 1280, "height": 1800})
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(address)
        page.get_by_text("The end").or_(page.get_by_test_id("stException")).wait_for(
            timeout=600_000
        )
        assert page.get_by_test_id("stException").all_inner_texts() == []
        yield page


@pytest.mark.heavy
def test_streamlit_draws_every_chart(page, charts, tmp_path):
    """Screenshots are left in pytest's temporary folder."""
    found, expected = {}, {}
    for name, chart in charts.items():
        container = page.locator(f".st-key-{name}")
        container.scroll_into_view_if_needed()
        container.locator(".role-mark > *").first.wait_for(state="attached")
        container.screenshot(path=tmp_path / f"{name}.png")
        svg, drawing = container.locator("svg.marks"), Drawing(chart)
        marks = Counter(svg.evaluate(VISIBLE_MARKS))
        squeezed = svg.bounding_box()["height"] < 0.75 * drawing.height
        found[name], expected[name] = (marks, squeezed), (elements(drawing), False)
    assert found == expected


@pytest.mark.heavy
def test_streamlit_writes_a_result_as_it_prints(page, results):
    for kind, result in results.items():
        shown = page.locator(f".st-key-{kind.__name__}").inner_text()
        assert shown.split() == repr(result).split()
