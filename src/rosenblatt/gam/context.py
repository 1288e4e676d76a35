"""The inputs that every stage of the additive learner reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, Mask, find_first_occurrences
from rosenblatt.gam.additive_model import TrainingData
from rosenblatt.gam.binning import TermConstraints, bin_features
from rosenblatt.gam.bins import FeatureBins, compute_min_support
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.histograms import BinLayout


@dataclass(frozen=True, eq=False)
class GamContext:
    """Binned training data, with the constraints and configuration of its fit."""

    data: TrainingData
    constraints: TermConstraints
    config: GamConfig
    bins: Sequence[FeatureBins]
    bin_indices: Sequence[Integers]  # for each feature, each row's bin
    on_step: Callable[[], None]  # called between solver runs, and may raise to cancel the fit

    @classmethod
    def from_data(
        cls,
        data: TrainingData,
        constraints: TermConstraints,
        config: GamConfig = DEFAULT_CONFIG,
        on_step: Callable[[], None] = lambda: None,
    ) -> GamContext:
        """Bin the features of `data`."""
        bins, bin_indices = bin_features(data, constraints, config=config)
        return cls(data, constraints, config, bins, bin_indices, on_step)

    @cached_property
    def layout(self) -> BinLayout:
        return BinLayout(self.bins, self.bin_indices, self.data.batch.columns)

    @cached_property
    def min_support(self) -> int:
        """The minimum number of rows in a merged bin or a rule."""
        return compute_min_support(self.data.row_counts.sum(), self.config)

    @cached_property
    def normalized_weights(self) -> Floats:
        """The sample weights, scaled to sum to the row count."""
        weights = self.data.effective_weights
        return np.asarray(weights * (self.data.row_counts.sum() / weights.sum()))

    @cached_property
    def validation_mask(self) -> Mask:
        """The mask of validation rows: one in `fold_count` rows of each class, or one in `fold_count` groups.

        A duplicate row has the mask value of its first occurrence.
        """
        data = self.data
        if data.group_ids is None:
            row_ranks = np.argsort(data.class_indices, kind="stable").argsort()
        else:
            row_ranks = np.unique(data.group_ids, return_inverse=True)[1]
        stride = self.config.fold_count
        mask: Mask = row_ranks % stride == stride // 2
        return mask if data.duplicate_ids is None else mask[find_first_occurrences(data.duplicate_ids)]
