"""What a chart really draws. A broken specification renders as an empty chart, not as an error."""

import vl_convert

HOSTILE = "</script><img src=x onerror=alert(1)>"
ODD_NAMES = [
    *("^a$", "*", "size", "Petal.Width", "mass [g]", 'it\'s "x"', "a:Q", "x", "image"),
    *("constructor", "ends in \\", 'a\\"b', "two\nlines", "<!--<script>", HOSTILE),
]
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


class Drawing:
    """The items of a chart's scene graph."""

    def __init__(self, chart=None, *, scene=None):
        if scene is None:
            picture = vl_convert.vegalite_to_scenegraph(chart.to_dict())
            scene, self.height = picture["scenegraph"], picture["height"]
        marks = list(_marks(scene))
        self.items = [(m.get("role"), m["marktype"], item) for m in marks for item in m["items"]]
        self.series = [m["marktype"] for m in marks if m.get("role") == "mark" and m["items"]]

    def marks(self, kind):
        """The visible data marks of one Vega type: symbol, rect, rule, line, area or text."""
        return [
            item
            for role, found, item in self.items
            if (role, found) == ("mark", kind)
            and item.get("opacity") != 0
            and None not in (item.get("x"), item.get("y"))
        ]

    @property
    def texts(self):
        """Every piece of text, as a reader sees it."""
        found = (item.get("text") for _, kind, item in self.items if kind == "text")
        return [visible(" ".join(text) if isinstance(text, list) else str(text)) for text in found]


def visible(text):
    return text.replace("\u2060", "").replace("\n", " ")


def records(chart, *fields):
    """The rows of all the chart's tables that have these fields."""
    tables = chart.to_dict()["datasets"].values()
    return [row for table in tables for row in table if set(fields) <= set(row)]


def _marks(mark):
    yield mark
    if mark["marktype"] == "group":
        for item in mark["items"]:
            for child in item.get("items", []):
                yield from _marks(child)
