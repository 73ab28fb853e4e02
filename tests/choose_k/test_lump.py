import numpy as np
import pytest

from polars_kmeans._choose_k.recommendation import Lump, smeared


def test_a_lump_keeps_means_spreads_skews_and_correlations():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(1000, 3)) + rng.normal(size=(1000, 1)) * [1, 1, 0]
    values = np.column_stack([np.exp(normal[:, 0] / 2), 100 * normal[:, 1], -np.exp(normal[:, 2])])
    for lump in Lump(values, rng).draw(8):
        assert lump.mean(axis=0) == pytest.approx(values.mean(axis=0))
        assert lump.std(axis=0) == pytest.approx(values.std(axis=0))
        assert (np.abs(np.median(lump - values, axis=0)) < 0.1 * values.std(axis=0)).all()
        assert np.corrcoef(lump.T) == pytest.approx(np.corrcoef(values.T), abs=0.1)
        assert np.median(lump[:, 0]) < lump[:, 0].mean()
        assert np.median(lump[:, 2]) > lump[:, 2].mean()


def test_a_lump_has_no_valley():
    rng = np.random.default_rng(0)
    humps = rng.normal(size=(2000, 1)) + rng.choice([-5, 5], (2000, 1))
    assert (np.abs(humps) < 1).mean() == 0
    assert (np.abs(Lump(humps, rng).draw(8)) < 1).mean() > 0.07


def test_smearing_joins_the_levels_of_a_rating_but_not_far_groups():
    values = np.column_stack([np.arange(6000) % 6, np.resize([0, 1, 2, 50, 51, 52], 6000)])
    rating, groups = smeared(values.astype(float), np.random.default_rng(0)).T
    assert np.histogram(rating, 12, (-0.5, 5.5))[0] == pytest.approx(np.full(12, 500), rel=0.15)
    assert np.abs(groups - values[:, 1]).max() <= 0.5
