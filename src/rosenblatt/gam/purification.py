"""Purification of interactions (Lengerich et al., 2020): the functional ANOVA decomposition of a coefficient grid.

grid[i, j] = pure[i, j] + first[i] + second[j],    Σᵢ rows[i, j] × pure[i, j] = Σⱼ rows[i, j] × pure[i, j] = 0
"""

import numpy as np

from rosenblatt.core.arrays import Floats

_EMPTY_CELL_WEIGHT = 1e-8  # so that the least-squares problem has a unique solution


def purify_interactions(coefficients: Floats, row_counts: Floats) -> tuple[Floats, list[Floats]]:
    """Return the `coefficients` grids minus their weighted least-squares main effects, and those effects by axis.

    `row_counts` has shape (n_grids, *grid_shape), and `coefficients` a further axis for outputs.

    >>> conjunction = np.array([[[0.0, 0.0], [0.0, 4.0]]])[..., None]
    >>> purify_interactions(conjunction, np.ones((1, 2, 2)))[0][0, ..., 0].round(6)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    grid_count, *grid_shape = row_counts.shape
    coordinates = np.indices(grid_shape).reshape(len(grid_shape), -1)
    design_matrix = np.hstack([np.eye(size)[indices] for size, indices in zip(grid_shape, coordinates, strict=True)])
    # The first axis includes the constant, so the first cell of each later axis is fixed at 0.
    axis_start_indices = np.cumsum(grid_shape)[:-1]
    design_matrix[:, axis_start_indices] = 0
    weighted_design = design_matrix.T * (row_counts.reshape(grid_count, 1, -1) + _EMPTY_CELL_WEIGHT)
    gram_matrices = weighted_design @ design_matrix
    gram_matrices[:, axis_start_indices, axis_start_indices] = 1
    flat_coefficients = coefficients.reshape(grid_count, len(design_matrix), -1)
    main_effects = np.linalg.solve(gram_matrices, weighted_design @ flat_coefficients)
    purified_grids = (flat_coefficients - design_matrix @ main_effects).reshape(coefficients.shape)
    return purified_grids, np.split(main_effects, axis_start_indices, axis=1)
