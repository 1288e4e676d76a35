"""Kernel functions between input rows and support vectors, computed in blocks to bound memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats, Matrix, Reals

# Input rows are split into blocks, and support vectors into tiles. The Gram matrix of a block and a tile is large
# enough for a fast matrix product, and small enough to stay in the CPU cache.
_MAX_BLOCK_ROW_COUNT = 512
TILE_ROW_COUNT = 512
_MIN_BLOCK_ROW_COUNT = 8
_MAX_BLOCK_ENTRY_COUNT = 2**21
_MAX_EINSUM_COLUMN_COUNT = 4096  # einsum splits longer sums at offsets that depend on the batch.


class KernelTile(NamedTuple):
    """Scaled rows and their squared norms."""

    values: Matrix
    squared_norms: Reals


class KernelFunction(NamedTuple):
    """A kernel and its parameters, with `gamma` resolved to a number."""

    name: str
    degree: int
    gamma: float
    coef0: float

    def compute_gram_matrix(self, left: KernelTile, right: KernelTile, exact: bool = False) -> Reals:
        """Return k(x, z) for each row x of `left` and z of `right`, with shape (n_left_rows, n_right_rows)."""
        if isinstance(left.values, np.ndarray):
            products = compute_dot_products(left.values, right.values, exact)
        else:
            products = (left.values @ right.values.T).toarray()
        return self._apply_to_products(products, left.squared_norms[:, None], right.squared_norms)

    def compute_diagonal(self, squared_norms: Reals) -> Reals:
        """Return k(x, x) for rows with these `squared_norms`."""
        return self._apply_to_products(squared_norms.astype(np.float64), squared_norms, squared_norms)

    def _apply_to_products(self, products: Reals, left_squared_norms: Reals, right_squared_norms: Reals) -> Reals:
        if self.name == "rbf":
            products *= 2
            products -= left_squared_norms
            products -= right_squared_norms
            products *= self.gamma
            # Rounding can leave a distance just below 0, and exp is slow to underflow.
            np.exp(products.clip(-80, 0, out=products), out=products)
        elif self.name == "poly":
            products = products.astype(np.float64, copy=False)  # Powers soon outgrow float32.
            if self.gamma != 1:
                products *= self.gamma
            products += self.coef0
            return _compute_power(products, self.degree)
        return products

    def compute_scores(
        self, block: KernelTile, tiles: Sequence[KernelTile], weights: Reals, exact: bool = False
    ) -> Floats:
        """Return the kernel sums of `block` over the support vectors in `tiles`, with shape (n_rows, n_outputs)."""
        scores = np.zeros((len(block.squared_norms), len(weights)))
        for tile_index, tile in enumerate(tiles):
            start = tile_index * TILE_ROW_COUNT
            tile_weights = weights[:, start : start + len(tile.squared_norms)]
            scores += compute_dot_products(self.compute_gram_matrix(block, tile, exact), tile_weights, exact)
        return scores


def compute_dot_products(left: Reals, right: Reals, exact: bool) -> Reals:
    """Return `left @ right.T`. `exact` avoids BLAS, whose rounding of a row depends on its index in the batch."""
    if not exact:
        return left @ right.T
    dtype = np.result_type(left, right)
    left = np.ascontiguousarray(left, dtype)
    right = np.ascontiguousarray(right, dtype)
    products = np.zeros((len(left), len(right)), dtype)
    for start in range(0, left.shape[1], _MAX_EINSUM_COLUMN_COUNT):
        column_slice = slice(start, start + _MAX_EINSUM_COLUMN_COUNT)
        products += np.einsum("ij,kj->ik", left[:, column_slice], right[:, column_slice])
    return products


def _compute_power(base: Reals, degree: int) -> Reals:
    """Return `base ** degree` by repeated squaring, overwriting `base`. The ** operator is many times slower."""
    if degree == 1:
        return base
    if degree % 2:
        base *= _compute_power(base * base, degree // 2)
        return base
    return _compute_power(np.square(base, out=base), degree // 2)


def as_tile(values: Matrix) -> KernelTile:
    if isinstance(values, np.ndarray):
        return KernelTile(values, np.square(values).sum(axis=1))
    return KernelTile(values, values.multiply(values).sum(axis=1))


def get_block_row_count(template: Matrix) -> int:
    """Return the number of rows per block, for rows with the storage and width of `template`."""
    if isinstance(template, np.ndarray):
        return int(
            np.clip(_MAX_BLOCK_ENTRY_COUNT // max(1, template.shape[1]), _MIN_BLOCK_ROW_COUNT, _MAX_BLOCK_ROW_COUNT)
        )
    return _MAX_BLOCK_ROW_COUNT


def scale_block(X: Matrix, center: Floats, factor: Floats, template: Matrix) -> KernelTile:
    """Return (X - center) * factor, with the storage and dtype of `template`."""
    if isinstance(template, np.ndarray):
        dense_block = X if isinstance(X, np.ndarray) else X.toarray()
        if center.any() or (factor != 1).any():
            dense_block = dense_block - center
            dense_block *= factor
        return as_tile(np.ascontiguousarray(dense_block, template.dtype))

    from scipy.sparse import csr_array

    sparse_block = csr_array(X) - csr_array(center[None, :])[np.zeros(X.shape[0], int)]
    sparse_block.data *= factor[sparse_block.indices]
    return as_tile(sparse_block.astype(template.dtype, copy=False))
