"""The fitted range of a numeric column, which is too coarse to reveal any node's value."""

import numpy as np

_MAX_BOUND = 1e307  # the bounds and their margins must be finite


def estimate_bounds(numbers: np.ndarray, center: float = 0.0, scale: float = 1.0) -> list[float]:
    """Return a lower and an upper bound of `numbers`, each `scale` * 2**k away from `center`."""
    with np.errstate(over="ignore"):
        distances = np.array([center - float(numbers.min()), float(numbers.max()) - center])
        exponents = np.ceil(np.log2(np.maximum(distances / scale, 1)))
        bounds = center + np.array([-scale, scale]) * np.exp2(exponents)
    return bounds.clip(-_MAX_BOUND, _MAX_BOUND).tolist()


def widen_bounds(bounds: list[float]) -> tuple[float, float]:
    """Return the limits past which a value is far outside `bounds`, which may be empty."""
    if not bounds:
        return -np.inf, np.inf
    low, high = bounds
    margin = (high - low) / 2
    return low - margin, high + margin


def count_out_of_range(numbers: np.ndarray, bounds: list[float]) -> int:
    """Count the rows of `numbers` [rows] or [rows, size] with a value far outside `bounds`."""
    low, high = widen_bounds(bounds)
    is_outside = (numbers < np.float64(low)) | (numbers > np.float64(high))
    return int(np.count_nonzero(is_outside if numbers.ndim == 1 else is_outside.any(1)))
