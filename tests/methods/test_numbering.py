import numpy as np
import pytest

from polars_kmeans._methods.numbering import by_size


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_equal_sizes_are_ordered_by_centre_and_not_by_rounding(unit):
    centers = np.array([[1, 5], [1 + 1e-15, 2], [0, 9], [7, 7]]) * unit
    assert by_size(centers, np.array([4.0, 4, 4, 5])).tolist() == [3, 2, 1, 0]
