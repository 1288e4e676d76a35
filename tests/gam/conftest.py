import numpy as np
import pytest

from rosenblatt.gam.additive_model import FeatureBatch, TrainingData
from rosenblatt.gam.binning import TermConstraints
from rosenblatt.gam.config import GamConfig
from rosenblatt.gam.context import GamContext


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def sample_labels(random):
    """A function that draws binary labels with the specified log odds."""
    return lambda log_odds: (log_odds + random.logistic(size=len(log_odds)) > 0).astype(int)


@pytest.fixture
def build_context():
    """A function that bins columns and labels. Integer columns are categorical, and keywords set the config."""

    def build_from_columns(
        columns,
        y,
        *,
        sparse_matrices=(),
        group_ids=None,
        frequency_weights=None,
        max_interaction_count=256,
        **overrides,
    ):
        level_counts = [int(column.max()) + 1 if column.dtype.kind == "i" else 0 for column in columns]
        batch = FeatureBatch(len(y), list(columns), sparse_matrices)
        data = TrainingData(batch, y, int(y.max()) + 1, frequency_weights, frequency_weights, group_ids)
        return GamContext.from_data(data, TermConstraints(level_counts, max_interaction_count), GamConfig(**overrides))

    return build_from_columns


@pytest.fixture
def mixed_columns(random):
    """Columns of 600 rows: continuous, partly missing, constant, categorical, sparse, missing and binary."""
    normal = random.normal(size=(3, 600))
    return [
        normal[0],
        np.where(random.random(600) < 0.2, np.nan, normal[1].round()),
        np.full(600, 7.0),
        random.choice(5, 600, p=[0.2, 0.005, 0.5, 0.195, 0.1]),
        np.maximum(normal[2], 1).round(1),
        np.full(600, np.nan),
        random.integers(2, size=600),
    ]
