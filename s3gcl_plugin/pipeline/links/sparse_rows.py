"""Row-wise operations on SciPy's CSR matrices."""

import numpy as np
from scipy.sparse import csr_array


def build_symmetric_matrix(pairs: np.ndarray, num_nodes: int) -> csr_array:
    """Return the symmetric matrix with a 1 for each of the distinct `pairs` [2, P]."""
    rows, columns = np.concatenate([pairs, pairs[::-1]], 1).astype(np.int32)
    values = np.ones(len(rows), np.float32)
    return csr_array((values, (rows, columns)), (num_nodes, num_nodes))


def scale_columns(matrix: csr_array, factors: np.ndarray) -> csr_array:
    """Return `matrix` with each column multiplied by its factor."""
    values = matrix.data * factors[matrix.indices]
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def keep_top_k(matrix: csr_array, k: int) -> csr_array:
    """Return `matrix` with only the `k` largest entries of each row."""
    keep_mask = np.ones(matrix.nnz, bool)
    row_lengths = np.diff(matrix.indptr)
    for row in np.flatnonzero(row_lengths > k):
        start, stop = matrix.indptr[row : row + 2]
        dropped_offsets = matrix.data[start:stop].argpartition(-k)[:-k]
        keep_mask[start + dropped_offsets] = False
    row_stops = row_lengths.clip(max=k).cumsum()
    indptr = np.append(0, row_stops).astype(matrix.indptr.dtype)
    return csr_array((matrix.data[keep_mask], matrix.indices[keep_mask], indptr), matrix.shape)


def select_top_columns(matrix: csr_array, k: int) -> np.ndarray:
    """Return the columns [rows, k] of each row's `k` largest entries, unsorted, padded with -1."""
    matrix = keep_top_k(matrix, k)
    row_lengths = np.diff(matrix.indptr)
    entry_mask = np.arange(k) < row_lengths[:, None]
    columns = np.full(entry_mask.shape, -1)
    columns[entry_mask] = matrix.indices
    return columns


def gather_entries(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the entries [R, L] of `matrix` in each of `rows` [R] at its `columns` [R, L]."""
    if not columns.size:
        return np.zeros(columns.shape, np.float32)
    index = (rows.repeat(columns.shape[1]), columns.ravel())
    if matrix.nnz > 4 * columns.size:  # indexing needs sorted rows, so drop the other entries first
        index_mask = csr_array((np.ones(columns.size, bool), index), matrix.shape)
        matrix = matrix.multiply(index_mask)
    return matrix.sorted_indices()[index].reshape(columns.shape)
