"""The mixture components of rows, looked up by their group."""

from typing import Any

import numpy as np

from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._linear_atoms import Atoms
from bnpreg.regression._linear_features import features

ATOM = ("coef", "variance")


def group_codes(design: Plain, X: Floats) -> Ints:
    """The gate's number for each row's group, or -1 if that is missing or new."""
    if design["column"] is None:
        return np.zeros(len(X), np.intp)
    codes = np.nan_to_num(X[:, design["column"]], nan=-1).astype(np.intp)
    return np.append(design["ranks"], -1)[codes]


class GroupComponents:
    """From encoded rows to the components open to their groups, as `GroupGate` lays them out."""

    def __init__(self, design: Plain, draws: Arrays, by_label: bool = False) -> None:
        self.design, self.by_label = design, by_label
        self.draws = {name: array.reshape(-1, *array.shape[2:]) for name, array in draws.items()}
        self.each_draw = np.arange(len(self.draws["weights"]))
        self.shared = None if design["n_own"] else Atoms(draws)

    def __call__(self, X: Floats) -> Components:
        groups = group_codes(self.design, X)
        width = self.draws["new_weights" if (groups < 0).any() else "weights"].shape[-1]
        if self.by_label:
            width = self.draws["variance"].shape[1]
        shape = len(X), len(self.each_draw), width
        weights = np.zeros(shape)
        if self.shared is not None:
            weights[groups >= 0] = self.draws["weights"].swapaxes(0, 1)[groups[groups >= 0]]
            weights[groups < 0] = self.draws["new_weights"]
            return weights, *self.shared(features(self.design["encoding"], X))

        means, sds = np.zeros(shape), np.ones(shape)
        for group in np.unique(groups):
            rows = groups == group
            own_weights, chosen = self._open_to(group)
            atoms = Atoms(
                {name: self.draws[name][self.each_draw[:, None], chosen] for name in ATOM}
            )
            place: Any = rows, slice(None), slice(chosen.shape[1])
            if self.by_label:
                place = np.flatnonzero(rows)[:, None, None], self.each_draw[:, None], chosen
            weights[place] = own_weights
            means[place], sds[place] = atoms(features(self.design["encoding"], X[rows]))
        return weights, means, sds

    def labelled(self, X: Floats) -> Components:
        """The same mixtures over all the components, in the numbering of the labels."""
        groups = group_codes(self.design, X)
        weights = np.zeros((len(X), *self.draws["variance"].shape))
        for group in np.unique(groups):
            own_weights, chosen = self._open_to(group)
            rows = np.flatnonzero(groups == group)
            weights[rows[:, None, None], self.each_draw[:, None], chosen] = own_weights
        return weights, *Atoms(self.draws)(features(self.design["encoding"], X))

    def _open_to(self, group: int) -> tuple[Floats, Ints]:
        """A group's weights, and the components that carry them, for each draw."""
        if group < 0:
            weights = self.draws["new_weights"]
            offset = self.draws["variance"].shape[1] - weights.shape[1]
        else:
            unit = self.draws["cluster"][:, group] if "cluster" in self.draws else group
            weights, offset = (
                self.draws["weights"][self.each_draw, unit],
                unit * self.design["n_own"],
            )
        local = np.arange(weights.shape[1])
        return weights, local + np.reshape(offset, (-1, 1)) * (local >= self.design["n_shared"])
