import numpy as np
import pytest

from rosenblatt.gam.bins import FeatureBins


@pytest.mark.parametrize("seed", range(20))
def test_assign_bins_matches_digitize_for_small_and_large_batches(seed):
    random = np.random.default_rng(seed)
    offsets = random.lognormal(0, seed / 2 + 0.1, 40) * random.choice([-1, 1], 40)
    edges = np.unique(offsets + random.choice([0, 1e9]))
    boundary_values = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), [-1e308, 1e308, np.nan]]
    values = np.concatenate([*boundary_values, random.uniform(edges[0], edges[-1], 5000)])
    expected = np.where(np.isnan(values), len(edges) + 1, np.digitize(values, edges))
    assert FeatureBins(edges).assign_bins(values).tolist() == expected.tolist()
    assert FeatureBins(edges).assign_bins(values[:200]).tolist() == expected[:200].tolist()
