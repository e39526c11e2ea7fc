"""Seeded models of any size. Each but `torus_edges` returns the arguments of `meshcut.Model`."""

import math

import numpy as np
import scipy  # its parts load when they are used, so the other models are measured without them

Parameters = tuple[np.ndarray, np.ndarray, np.ndarray, float]

_RIGHT, _DOWN, _DOWN_RIGHT, _DOWN_LEFT = (0, 1), (1, 0), (1, 1), (1, -1)
_BLOB_SIZE = 6
_SHADES = 16  # of each colour channel


def random_field_grid(side: int, coupling: float, field_sd: float, seed: int = 0) -> Parameters:
    """A square ferromagnet in a Gaussian random field. Its domain walls make many local optima."""
    return _ferromagnet(field_sd * np.random.default_rng(seed).normal(size=(side, side)), coupling)


def noisy_image(side: int, coupling: float, noise_sd: float, seed: int = 0) -> Parameters:
    """Denoising: black and white blobs under Gaussian noise, with a ferromagnet as the prior."""
    pattern, noise = np.random.default_rng(seed).normal(size=(2, side, side))
    pixels = np.sign(scipy.ndimage.gaussian_filter(pattern, _BLOB_SIZE)) + noise_sd * noise
    return _ferromagnet(pixels / noise_sd**2, coupling)


def photo_segmentation(image: np.ndarray, smoothness: float) -> Parameters:
    """The usual graph-cut energy of an 8-bit RGB photograph, whose subject is in the middle.

    Each pixel has eight neighbours. Parting two costs `smoothness` (50 is usual), and less where
    their colours differ or they meet at a corner.
    """
    shape = image.shape[:2]
    down, across = (np.abs(np.arange(length) / length - 0.5) for length in shape)
    from_centre = np.maximum.outer(down, across).ravel()
    colours = image.reshape(-1, 3)
    subject, background = (
        _log_likelihood(colours, sample) for sample in (from_centre < 0.2, from_centre > 0.45)
    )
    steps = _RIGHT, _DOWN, _DOWN_RIGHT, _DOWN_LEFT
    groups = [_neighbours(shape, step) for step in steps]
    edges = np.vstack(groups)
    lengths = np.repeat([math.hypot(*step) for step in steps], list(map(len, groups)))
    difference = np.square(np.subtract(*colours[edges.T], dtype=float)).sum(axis=1)
    parting = smoothness * np.exp(-difference / (2 * difference.mean())) / lengths
    # Parting costs c(x + y − 2xy).
    theta = subject - background - np.bincount(edges.ravel(), parting.repeat(2))
    return theta, edges, 2 * parting, 0.0


def torus_edges(side: int) -> np.ndarray:
    """The edges of a square grid that wraps round. An even side makes it bipartite."""
    site = np.arange(side**2)
    below = (site + side) % side**2
    beside = site - site % side + (site + 1) % side
    return np.column_stack([np.tile(site, 2), np.append(below, beside)])


def _neighbours(shape: tuple[int, ...], step: tuple[int, int]) -> np.ndarray:
    """Each pixel, with the one that lies a step away if that is in the picture."""
    (height, width), (down, right) = shape, step
    row, column = np.indices(shape)
    stays_inside = (row + down < height) & (column + right >= 0) & (column + right < width)
    return np.flatnonzero(stays_inside)[:, None] + [0, down * width + right]


def _ferromagnet(field: np.ndarray, coupling: float) -> Parameters:
    """Σ h s + J Σ s s′ on the grid of `field`, with s = 2x − 1."""
    edges = np.vstack([_neighbours(field.shape, step) for step in (_RIGHT, _DOWN)])
    degree = np.bincount(edges.ravel(), minlength=field.size)
    theta = 2 * (field.ravel() - coupling * degree)
    return theta, edges, np.full(len(edges), 4.0 * coupling), len(edges) * coupling - field.sum()


def _log_likelihood(colours: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Of each colour, under a smoothed histogram of the sample with 1% spread evenly."""
    cube = (_SHADES,) * 3
    cell = np.ravel_multi_index(tuple(colours.T // (256 // _SHADES)), cube)
    histogram = np.bincount(cell[sample], minlength=_SHADES**3).reshape(cube)
    smooth = scipy.ndimage.gaussian_filter(histogram.astype(float), 1)
    return np.log(0.99 * smooth.ravel()[cell] / smooth.sum() + 0.01 / _SHADES**3)
