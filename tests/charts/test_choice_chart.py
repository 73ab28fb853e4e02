import polars as pl
import pytest
from rendering import Drawing

from polars_kmeans._charts.scores import choice_chart
from polars_kmeans.errors import ClusterError

TABLE = pl.DataFrame(
    {
        "k": [1, 2, 3],
        "wcss": [9.0, 3.0, 2.0],
        "silhouette": [None, 0.6, 0.4],
        "gap": [0.2, 0.5, 0.6],
        "gap_se": [0.1, 0.1, 0.2],
        "calinski_harabasz": [None, 20.0, 10.0],
        "davies_bouldin": [None, None, None],
    }
)
PICKS = {"elbow": 2, "silhouette": 2, "gap": 3, "calinski_harabasz": 2}


def test_the_default_panels_mark_their_picks():
    drawing = Drawing(choice_chart(TABLE, PICKS, 2, note="From a sample."))
    assert [text for text in drawing.texts if "picks" in text] == [
        "Elbow picks k = 2",
        "Silhouette picks k = 2",
        "Gap statistic picks k = 3",
    ]
    assert any("From a sample." in text for text in drawing.texts)
    assert len(drawing.marks("symbol")) == (3 + 2 + 3) + 3


def test_the_gap_has_error_bars_and_a_ring_on_its_pick():
    drawing = Drawing(choice_chart(TABLE, PICKS, 2, "gap"))
    recommended, *bars = drawing.marks("rule")
    lengths = [abs(bar["y"] - bar["y2"]) for bar in bars]
    assert [length / lengths[0] for length in lengths] == pytest.approx([1, 1, 2])
    *dots, ring = drawing.marks("symbol")
    assert (recommended["x"], ring["x"]) == pytest.approx((dots[1]["x"], dots[2]["x"]))


@pytest.mark.parametrize("method", ["davies_bouldin", "magic"])
def test_a_method_without_scores_is_refused(method):
    with pytest.raises(ClusterError, match=rf"`method` is '{method}'.*'elbow'"):
        choice_chart(TABLE, PICKS, 2, method)
