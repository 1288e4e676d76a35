"""Conversion between the items of a points card and the main effects of an additive model."""

from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Mask
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm


class CardItem(NamedTuple):
    """A condition on one feature, and the points added to the total when the condition is true."""

    feature_index: int
    bin_mask: Mask  # the bins in which the condition is true
    points: int = 0


def extract_card_items(model: AdditiveModel) -> list[CardItem]:
    """Return the card items of `model` in descending order of points.

    A numeric feature has one item for each edge at which its points change, relative to its 0-point interval.
    """
    items = []
    for feature_index, term in model.main_effects.items():
        bin_points = term.coefficients[term.bin_to_grid[0], 0].astype(int)
        interval_count = model.bins[feature_index].interval_count
        bin_indices = np.arange(len(bin_points))
        point_steps = np.diff(bin_points[:interval_count])
        for edge_index in np.flatnonzero(point_steps):
            if (bin_points[: edge_index + 1] == 0).any():
                is_above_edge = (edge_index < bin_indices) & (bin_indices < interval_count)
                items.append(CardItem(feature_index, is_above_edge, int(point_steps[edge_index])))
            else:
                items.append(CardItem(feature_index, bin_indices <= edge_index, -int(point_steps[edge_index])))
        level_cell_indices = np.where((bin_indices >= interval_count) & (bin_points != 0), term.bin_to_grid[0], -1)
        for cell_index in np.unique(level_cell_indices[level_cell_indices >= 0]):
            items.append(
                CardItem(feature_index, level_cell_indices == cell_index, int(term.coefficients[cell_index, 0]))
            )
    return sorted(items, key=lambda item: -item.points)


def build_item_term(feature_index: int, items: list[CardItem]) -> BinnedTerm:
    """Return the main effect of feature `feature_index`, with a coefficient for each combination of its `items`.

    The last coefficient is for the bins in which no item is true.
    """
    feature_items = [item for item in items if item.feature_index == feature_index]
    bit_patterns = np.sum([item.bin_mask * 2**bit for bit, item in enumerate(feature_items)], axis=0)
    _, first_bin_indices, cell_indices = np.unique(np.append(-bit_patterns, 0), return_index=True, return_inverse=True)
    bin_points = np.sum([item.bin_mask * item.points for item in feature_items], axis=0)
    cell_points = np.append(bin_points, 0.0)[first_bin_indices]
    return BinnedTerm((feature_index,), (cell_indices[:-1],), cell_points[:, None], np.zeros(len(cell_points)))
