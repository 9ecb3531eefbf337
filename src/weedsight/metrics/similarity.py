"""SSIM (Wang et al. 2004) measures how alike two images are in structure."""

import numpy as np
import scipy

RADIUS = 5


def structural_similarity(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean SSIM of two (H, W, bands) images with values from 0 to 1, and its map."""
    products = np.stack([first, second, first**2, second**2, first * second], dtype=float)
    x, y, xx, yy, xy = scipy.ndimage.gaussian_filter(products, 1.5, radius=RADIUS, axes=(1, 2))
    unbiased = 1 / (1 - (2 * RADIUS + 1) ** -2)
    covariance, variances = unbiased * (xy - x * y), unbiased * (xx - x**2 + yy - y**2)
    similarity = (2 * x * y + 0.01**2) * (2 * covariance + 0.03**2) / (x**2 + y**2 + 0.01**2) / (variances + 0.03**2)
    return float(similarity[RADIUS:-RADIUS, RADIUS:-RADIUS].mean()), similarity
