"""Work out which pictures show one person, where a table does not say. In doubt, pictures are kept together."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kilopose.calib.arrays import Floats, Ints
from kilopose.calib.errors import InputError

MAX_ROWS, MAX_ROWS_OF_ONE_HEIGHT = 300_000, 25_000
_SAME_HEIGHT_DISTANCE = 0.65  # between two groups' descriptors, on average
_ANY_HEIGHT_DISTANCE = 0.45  # from a descriptor to its nearest neighbour
_BLOCK = 512


def group_by_face(descriptors: Floats, heights: Floats, names: NDArray[np.str_]) -> Ints:
    """A number for each picture's person. Pictures that share a name stay together.

    Linking every close pair would chain thousands of people into one. A person has one height, though, so
    faces are clustered within each height, and across heights only joined to a very near neighbour.
    """
    values, which, counts = np.unique(heights.round(), return_inverse=True, return_counts=True)
    if len(heights) > MAX_ROWS or counts.max() > MAX_ROWS_OF_ONE_HEIGHT:
        raise InputError(
            f"Faces are grouped for up to {MAX_ROWS:,} rows, and {MAX_ROWS_OF_ONE_HEIGHT:,} of one height. "
            "Add a column `person` to the table."
        )
    named = np.flatnonzero(names != "")
    links = [_to_first(named, names[named]), _near_neighbours(descriptors.astype(np.float32))]
    for value in range(len(values)):
        if len(rows := np.flatnonzero(which == value)) > 1:
            clusters = fcluster(linkage(descriptors[rows], "average"), _SAME_HEIGHT_DISTANCE, "distance")
            links.append(_to_first(rows, clusters))
    pairs = np.hstack(links)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(heights),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def _to_first(rows: Ints, labels: NDArray[np.generic]) -> Ints:
    """Links (2, N) from each row to the first with its label."""
    _, first, which = np.unique(labels, return_index=True, return_inverse=True)
    return np.array([rows, rows[first[which]]])


def _near_neighbours(descriptors: Floats) -> Ints:
    squares, links = (descriptors**2).sum(axis=1), []
    for start in range(0, len(descriptors), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(descriptors)))
        beyond = squares - 2 * descriptors[rows] @ descriptors.T  # the squared distance, less the row's own square
        beyond[rows - start, rows] = np.inf
        near = beyond.min(axis=1) + squares[rows] < _ANY_HEIGHT_DISTANCE**2
        links.append(np.array([rows, beyond.argmin(axis=1)])[:, near])
    return np.hstack(links)
