"""What weights see of a row: standardised coordinates, or a basis built on them."""

from collections.abc import Sequence

import numpy as np

from bnpreg._inputs import Training
from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._linear.radial_basis import basis_sources, evaluate_basis, learn_bases

BLOCK_SIZE = 12  # coefficients of a stick that move together
MAX_BLOCK_SIZE = 47  # the sampler's limit; a column with more terms takes several blocks


def learn_coordinates(
    source: Ints, values: Floats, data: Training, columns: Sequence[int], *, rescale: bool = True
) -> Plain:
    """Choose the linear features that come from `columns`, and put them on one scale."""
    terms = np.flatnonzero(np.isin(source, columns))
    location, scale = np.zeros(len(terms)), np.ones(len(terms))
    if rescale:
        location, scale = values[:, terms].mean(axis=0), values[:, terms].std(axis=0)
        scale[scale <= 1e-12 * np.abs(location)] = 1
        # Two levels lie two units apart, however rare one of them is.
        n_levels = data.n_levels[source[terms]]
        scale[n_levels > 0] = np.where(n_levels[n_levels > 0] == 2, 0.5, np.sqrt(0.5))
    return {"terms": terms, "source": source[terms], "location": location, "scale": scale}


def learn_predictor(
    layout: Plain, values: Floats, n_levels: Ints, kind: str, *, selects: bool
) -> Plain:
    """Add an intercept and smooth terms to the coordinates in `layout`, and split them in blocks.

    If the model `selects` columns, each block belongs to one, given by "block_source".
    """
    source, Z = layout["source"], gate_features(layout, values)
    bases = learn_bases(kind, Z, n_levels[source] == 0, interactions=not selects)
    owner = np.append(source, basis_sources(bases, source, source.max() + 1))
    order = np.argsort(owner, kind="stable")
    place = np.arange(len(owner)) - owner[order].searchsorted(owner[order])
    starts = np.flatnonzero(place % MAX_BLOCK_SIZE == 0).tolist()
    bounds = [0]
    for start, stop in zip(starts, [*starts[1:], len(owner)], strict=True):
        if start and (selects or stop - bounds[-1] > BLOCK_SIZE):
            bounds.append(start)
    return layout | {
        "bases": bases,
        "order": order,
        "bounds": np.array([*bounds, len(owner)], np.intp) + 1,
        "block_source": owner[order][bounds],
        "unit_length": False,
    }


def gate_features(layout: Plain, values: Floats) -> Floats:
    """The gate's features, from linear features of shape (rows, terms)."""
    Z = (values[:, layout["terms"]] - layout["location"]) / layout["scale"]
    if "bases" not in layout:
        return Z
    parts = np.hstack([Z, *(evaluate_basis(basis, Z) for basis in layout["bases"])])
    features = np.c_[np.ones(len(Z)), parts[:, layout["order"]]]
    if layout["unit_length"]:
        features /= np.linalg.norm(features, axis=1, keepdims=True)
    return features
