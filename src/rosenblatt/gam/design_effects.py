"""Design effects (Kish, 1965): the loss of information when rows are clustered or unequally weighted.

For each feature, the cluster-robust (sandwich) variance of its score statistic is compared with the
variance under independence, where x is a centered bin indicator and r a residual:

    design effect = Σ_clusters (Σᵢ xᵢrᵢ)² / Σᵢ (xᵢrᵢ)²

The sample weights are divided by the smallest design effect. Each feature's ridge is multiplied by the
ratio of its design effect to the smallest.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from rosenblatt.core.arrays import Floats, Integers, Reals
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.main_effects import build_main_effect_terms
from rosenblatt.gam.solver import build_one_hot_matrix, sum_rows_by_index

_MIN_DESIGN_EFFECT = 1.1  # A smaller design effect has a negligible influence on the fit.


def apply_design_effects(null_fit: GamFit, context: GamContext) -> GamFit:
    """Return `null_fit` with weights that sum to the effective sample size, and each feature's design effect."""
    data = context.data
    config = context.config
    clusterings = [
        cluster_ids
        for cluster_ids in (data.group_ids, data.duplicate_ids)
        if cluster_ids is not None and _has_large_clusters(cluster_ids)
    ]
    has_importance_weights = data.sample_weights is not None and data.frequency_weights is None
    if not config.enable_design_effects or not (clusterings or has_importance_weights):
        return null_fit

    # Curves and levels could overfit each cluster, which would reduce its residuals to 0.
    slope_terms = [term for term in build_main_effect_terms(context) if term.kind == "slope"]
    linear_fit = null_fit.fit_terms(slope_terms, max_variance_updates=1)
    coarse_bin_count = config.design_effect_bin_count
    coarse_bin_indices = [
        row_bin_indices * coarse_bin_count // bins.bin_count
        if bins.interval_count > coarse_bin_count
        else row_bin_indices
        for bins, row_bin_indices in zip(context.bins, context.bin_indices, strict=True)
    ]
    weighting_design_effect, cluster_design_effects = estimate_design_effects(
        coarse_bin_indices, linear_fit.residuals, context.normalized_weights, clusterings
    )
    common_design_effect = (
        cluster_design_effects.min() if len(cluster_design_effects) and not data.batch.sparse_matrices else 1
    )
    weight_divisor = common_design_effect * (weighting_design_effect if data.frequency_weights is None else 1)
    fit = GamFit.fit_intercept_only(null_fit.targets, null_fit.sample_weights / np.float32(weight_divisor), config)
    return replace(fit, design_effects=cluster_design_effects / common_design_effect)


def estimate_design_effects(
    bin_indices: Sequence[Integers], residuals: Reals, weights: Floats, clusterings: Sequence[Integers]
) -> tuple[float, Floats]:
    """Return the design effect of unequal `weights`, and each feature's design effect of clustering.

    `residuals` are already weighted. Each of `clusterings` has a cluster id for each row.
    """
    residuals = residuals.astype(float)
    squared_residuals = np.square(residuals).sum(axis=1)
    frequency_weighted_squares = np.divide(
        squared_residuals, weights, where=weights > 0, out=np.zeros_like(squared_residuals)
    )
    weighting_design_effect = float(squared_residuals.sum() / frequency_weighted_squares.sum())
    cluster_design_effects = np.ones(len(bin_indices))
    for cluster_ids in clusterings if len(bin_indices) else ():
        estimator = _SandwichEstimator(bin_indices, weights, cluster_ids)
        # A feature with the same distribution in every cluster is not confounded with cluster noise.
        max_design_effects = estimator.compute_variance_ratios(weights[:, None])
        variance_ratios = estimator.compute_variance_ratios(residuals)
        cluster_design_effects = np.maximum(cluster_design_effects, np.minimum(variance_ratios, max_design_effects))
    return weighting_design_effect, cluster_design_effects


def _has_large_clusters(cluster_ids: Integers) -> bool:
    """Return whether the mean cluster size per row, which bounds the design effect, is >= `_MIN_DESIGN_EFFECT`."""
    cluster_sizes = np.unique(cluster_ids, return_counts=True)[1]
    return bool(cluster_sizes @ cluster_sizes >= _MIN_DESIGN_EFFECT * len(cluster_ids))


class _SandwichEstimator:
    """The variance of each feature's centered bin sums, with and without clustering."""

    def __init__(self, bin_indices: Sequence[Integers], weights: Floats, cluster_ids: Integers) -> None:
        bin_counts = [int(row_bin_indices.max()) + 1 for row_bin_indices in bin_indices]
        self.offsets = np.cumsum([0, *bin_counts[:-1]])
        self.one_hot_matrix = build_one_hot_matrix(bin_indices, bin_counts, len(weights))
        self.bin_weight_fractions = self.one_hot_matrix.T @ weights / weights.sum()
        _, cluster_indices, cluster_sizes = np.unique(cluster_ids, return_inverse=True, return_counts=True)
        # A singleton cluster contributes equally to both variances.
        self.clustered_rows = np.flatnonzero(cluster_sizes[cluster_indices] > 1)
        self.cluster_indices = cluster_indices[self.clustered_rows]
        self.clustered_matrix = self.one_hot_matrix[self.clustered_rows]

    def compute_variance_ratios(self, residuals: Reals) -> Floats:
        """Return each feature's ratio of cluster-robust to independent variance, for the bin sums of `residuals`."""
        squared_residuals = np.square(residuals).sum(axis=1)
        bin_sums_of_squares = self.one_hot_matrix.T @ squared_residuals
        independent_variances = self._center_squares(bin_sums_of_squares, bin_sums_of_squares, squared_residuals.sum())

        clustered_residuals = residuals[self.clustered_rows]
        cluster_sums = sum_rows_by_index(self.cluster_indices, clustered_residuals, len(residuals))
        clustered_row_squares = squared_residuals[self.clustered_rows]
        within_cluster_products = -(self.clustered_matrix.T @ clustered_row_squares)
        row_count = len(self.cluster_indices)
        for output_residuals in clustered_residuals.T:
            membership_matrix = sparse.csr_array(
                (output_residuals, (self.cluster_indices, np.arange(row_count))), (len(residuals), row_count)
            )
            cluster_bin_sums = membership_matrix @ self.clustered_matrix
            within_cluster_products += np.bincount(
                cluster_bin_sums.indices, cluster_bin_sums.data**2, len(within_cluster_products)
            )
        cross_products = (cluster_sums[self.cluster_indices] * clustered_residuals).sum(axis=1) - clustered_row_squares
        covariances = self._center_squares(
            within_cluster_products, self.clustered_matrix.T @ cross_products, cross_products.sum()
        )
        return 1 + covariances / (independent_variances + 1e-9)

    def _center_squares(
        self, bin_sums_of_squares: Floats, bin_cross_products: Floats, total_sum_of_squares: float
    ) -> Floats:
        """Return Σ_bins Σ (bin sum − fraction × total)² for each feature, from the terms of the expanded square."""
        centered_squares = (
            bin_sums_of_squares
            - 2 * self.bin_weight_fractions * bin_cross_products
            + self.bin_weight_fractions**2 * total_sum_of_squares
        )
        return np.asarray(np.add.reduceat(centered_squares, self.offsets))
