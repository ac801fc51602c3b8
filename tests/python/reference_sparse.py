"""Test matrices, and independent answers from NumPy and SciPy."""

import functools

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay


def laplacian(n, first, second, weights=None):
    weights = np.ones(len(first)) if weights is None else weights
    adjacency = sp.coo_array((weights, (first, second)), shape=(n, n)).tocsr()
    adjacency = adjacency + adjacency.T
    return (sp.diags_array(adjacency.sum(axis=1), dtype=float) - adjacency).tocsr()


def shifted(matrix, amount):
    return (matrix + amount * sp.eye_array(matrix.shape[0])).tocsr()


def grid_edges(*extents):
    points = np.arange(np.prod(extents)).reshape(extents)
    lines = [np.moveaxis(points, axis, 0) for axis in range(len(extents))]
    return (
        np.concatenate([line[:-1].ravel() for line in lines]),
        np.concatenate([line[1:].ravel() for line in lines]),
    )


def dirichlet(*extents):
    lines = [sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(e, e)) for e in extents]
    return functools.reduce(sp.kronsum, lines[::-1]).tocsr()


def weighted_grid(rng, *extents):
    first, second = grid_edges(*extents)
    weights = 10 ** rng.uniform(-2, 2, len(first))
    return shifted(laplacian(np.prod(extents), first, second, weights), 0.01)


def mesh_laplacian(points):
    starts, neighbours = Delaunay(points).vertex_neighbor_vertices
    own = np.repeat(np.arange(len(points)), np.diff(starts))
    return laplacian(len(points), own[own < neighbours], neighbours[own < neighbours])


def permuted(rng, matrix):
    order = rng.permutation(matrix.shape[0])
    return matrix.tocsr()[order][:, order].sorted_indices()


def backward_error(matrix, x, b):
    """The greatest |b - A x| / (|A| |x| + |b|) of a column, in max norms."""
    x, b = (np.asarray(array, np.float64).reshape(len(array), -1) for array in (x, b))
    matrix = sp.csr_array(matrix, dtype=np.float64, copy=True)
    scale = abs(matrix).sum(axis=1).max() * abs(x).max(axis=0) + abs(b).max(axis=0)
    return (abs(b - matrix @ x).max(axis=0) / scale).max()


def lu(matrix):
    return splu(
        sp.csc_array(matrix, dtype=np.float64),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )


def logdet(matrix):
    return np.log(lu(matrix).U.diagonal()).sum()


def matting_laplacian(guide):
    """L and the diagonal of D, with the windows whitened by Householder's QR."""
    height, width = guide.shape[:2]
    colours = guide.reshape(height * width, -1).astype(np.float64)
    channels = colours.shape[1]
    pixels = np.arange(height * width, dtype=np.int32).reshape(height, width)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (3, 3))
    stencils = np.zeros((5, 5, height, width))
    for top, line in enumerate(windows):
        centred = colours[line.reshape(-1, 9)]
        centred -= centred.mean(axis=1, keepdims=True)
        floor = np.broadcast_to(np.sqrt(1e-7) * np.eye(channels), (width - 2, channels, channels))
        q = np.linalg.qr(np.concatenate([centred, floor], axis=1))[0][:, :9]
        blocks = (np.eye(9) - 1 / 9 - q @ q.transpose(0, 2, 1)).T.reshape(3, 3, 3, 3, -1)
        for y, x in np.ndindex(3, 3):
            stencils[2 - y : 5 - y, 2 - x : 5 - x, top + y, x : x + width - 2] += blocks[:, :, y, x]
    padded = np.pad(pixels, 2, constant_values=-1)
    columns = np.lib.stride_tricks.sliding_window_view(padded, (5, 5)).reshape(-1, 25)
    is_inside = columns >= 0
    starts = np.concatenate([[0], is_inside.sum(axis=1).cumsum()]).astype(np.int32)
    matrix = sp.csr_array((stencils.reshape(25, -1).T[is_inside], columns[is_inside], starts))
    return matrix, np.bincount(windows.ravel()).astype(np.float64)


def padded(image):
    return np.pad(image.reshape(*image.shape[:2], -1), [(2, 2), (2, 2), (0, 0)], mode="edge")


def photo_smooth(stylized, content, lam=1e-4):
    matrix, degrees = matting_laplacian(padded(content))
    pixels = padded(stylized).astype(np.float64)
    sides = lam * degrees[:, None] * pixels.reshape(len(degrees), -1)
    result = lu(matrix + sp.diags_array(lam * degrees)).solve(sides)
    return result.reshape(pixels.shape)[2:-2, 2:-2].reshape(stylized.shape)


def matte(image, trimap):
    matrix = matting_laplacian(image)[0]
    alpha = (trimap >= 0.9).ravel().astype(np.float64)
    unknown = np.flatnonzero((trimap > 0.1) & (trimap < 0.9))
    alpha[unknown] = lu(matrix[unknown][:, unknown]).solve(-(matrix @ alpha)[unknown])
    return alpha.clip(0, 1).reshape(trimap.shape)
