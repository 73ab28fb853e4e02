"""Pages in a real browser, with no network."""

import shutil

import polars as pl
import pytest
from rendering import HOSTILE, QUIET_CHROMIUM, visible

CHROMIUM = shutil.which("chromium")
BILL = ["bill_length_mm", "bill_depth_mm"]
POINTS = ".mark-symbol.role-mark path[aria-label]"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Open a chart or some HTML. Afterwards, nothing may have gone wrong or been fetched."""
    page, problems, path = browser.new_page(offline=True), [], tmp_path / "page.html"
    page.set_default_timeout(15_000)
    page.on(
        "console", lambda line: line.type in ("error", "warning") and problems.append(line.text)
    )
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == path.as_uri() or problems.append(sent.url))

    def show(content):
        if not isinstance(content, str):
            content = content.to_html(inline=True, embed_options={"renderer": "svg"})
        path.write_text(content, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert problems == []


def attribute(page, name):
    page.wait_for_selector(POINTS)
    return page.eval_on_selector_all(POINTS, f"all => all.map(p => p.getAttribute('{name}'))")


def test_the_report_draws_every_chart_at_any_width(show, penguins):
    df = penguins.rename({"body_mass_g": HOSTILE}).with_columns(pl.col("species") + HOSTILE)
    report = df.cluster.report(
        BILL, HOSTILE, "island", k=3, scale="zscore", truth="species", n_refs=5, n_resamples=5
    )
    page = show(report.to_html())
    figures = page.locator("figure").all()
    assert len(figures) == sum(map(len, report.charts.values())) == 14
    for figure in figures:
        figure.locator(".role-mark path:visible").first.wait_for()
    assert any(HOSTILE in table for table in page.locator("table").all_inner_texts())
    tiles = page.locator(".thirds").first.locator(".role-frame > g > path.background").all()
    frames = [tile.bounding_box() for tile in tiles]
    assert [frame["y"] for frame in frames[:3]] == pytest.approx([frames[0]["y"]] * 3, abs=1)
    assert frames[3]["x"] == pytest.approx(frames[0]["x"], abs=1)
    for width in 1280, 375:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    show(report._repr_html_()).frame_locator("iframe").locator(POINTS).first.wait_for()


@pytest.mark.parametrize(("dx", "dy"), [(80, 0), (0, 60)])
def test_dragging_turns_the_cube(show, iris, dx, dy):
    page = show(iris.cluster.plot.scatter3d(iris.columns[:3], label="Species"))
    before = attribute(page, "transform")
    page.mouse.move(200, 250)
    page.mouse.down()
    page.mouse.move(200 + dx, 250 + dy, steps=4)
    page.mouse.up()
    after = attribute(page, "transform")
    assert len(after) == len(before) >= 150
    assert len(set(before) & set(after)) < 5
    # Tilting the cube moves nothing sideways, and turning it does.
    across = [sorted(place.split(",")[0] for place in places) for places in (before, after)]
    assert (across[0] == across[1]) == (dx == 0)


def test_the_slider_steps_through_the_algorithm(show, penguins):
    page = show(penguins.cluster.plot.steps(BILL, k=3, scale="zscore"))
    states = []
    for step, caption in enumerate(["Start:", "Assign:", "Update:", "Assign:"]):
        page.fill("input[type=range]", str(step))
        page.get_by_text(caption).wait_for()
        states.append((attribute(page, "fill"), attribute(page, "transform")))
    colours, places = zip(*states, strict=True)
    assert colours[0] != colours[1] == colours[2] != colours[3]
    assert set(places[0]) < set(places[1])  # the first WCSS appears, and nothing moves
    assert len(set(places[2]) - set(places[1])) == 3 + 1  # the centres and the WCSS move


def test_hostile_text_in_a_saved_chart_and_its_tooltips(show):
    df = pl.DataFrame({HOSTILE: [0, 1], "image": [0, 1], "cluster": [HOSTILE, "b"]})
    page = show(df.cluster.plot.scatter(HOSTILE, "image", centers=False))
    page.locator(POINTS).first.hover()
    assert HOSTILE in visible(page.inner_text("#vg-tooltip-element"))
    assert HOSTILE in visible(page.text_content("svg.marks"))
    assert page.locator("img").count() == 0
