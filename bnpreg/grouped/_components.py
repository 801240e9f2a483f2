"""The mixture components of rows, looked up by their group."""

from functools import cached_property

import numpy as np

from bnpreg._typing import Arrays, Components, Floats, Ints, Plain
from bnpreg.regression._linear.atoms import Atoms
from bnpreg.regression._linear.features import features

ATOM = ("coef", "variance")
MISSING, NEW = -1, -2
MAX_OWN = 128  # of the groups' own components, in each draw for a row whose group is missing


def group_codes(design: Plain, X: Floats) -> Ints:
    """The gate's number for each row's group, or else `MISSING` or `NEW`."""
    if design["column"] is None:
        return np.zeros(len(X), np.intp)
    codes = np.nan_to_num(X[:, design["column"]], nan=-1).astype(np.intp)
    return np.append(design["ranks"], [NEW, MISSING])[codes]


class GroupComponents:
    """From encoded rows to the components open to their groups, as `GroupGate` lays them out."""

    def __init__(self, design: Plain, draws: Arrays) -> None:
        self.design = design
        self.draws = {name: array.reshape(-1, *array.shape[2:]) for name, array in draws.items()}
        self.each_draw = np.arange(len(self.draws["weights"]))
        self.shared = None if design["n_own"] else Atoms(draws)

    def __call__(self, X: Floats) -> Components:
        groups = group_codes(self.design, X)
        if self.shared is not None:
            weights = self.draws["weights"].swapaxes(0, 1)[groups.clip(0)]
            weights[groups == NEW] = self.draws["new_weights"]
            if MISSING in groups:
                weights[groups == MISSING] = self._average
            return weights, *self.shared(features(self.design["encoding"], X))

        mixtures = {
            group: self._thinned_average if group == MISSING else self._open_to(group)
            for group in np.unique(groups)
        }
        shape = len(X), len(self.each_draw), max(w.shape[1] for w, _ in mixtures.values())
        weights, means, sds = np.zeros(shape), np.zeros(shape), np.ones(shape)
        for group, (own_weights, chosen) in mixtures.items():
            rows = groups == group
            atoms = Atoms(
                {name: self.draws[name][self.each_draw[:, None], chosen] for name in ATOM}
            )
            place = rows, slice(None), slice(chosen.shape[1])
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
        if group == MISSING:
            return self._average, np.indices(self._average.shape)[1]
        if group == NEW:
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

    @cached_property
    def _average(self) -> Floats:
        """The weights of all components, averaged over the known groups by their shares."""
        weights, shares = self.draws["weights"], self.design["shares"]
        units = self.draws.get("cluster", np.arange(len(shares)))
        unit_shares = np.zeros(weights.shape[:2])
        np.add.at(unit_shares, (self.each_draw[:, None], units), shares)
        shared, own = np.split(weights * unit_shares[..., None], [self.design["n_shared"]], axis=2)
        return np.hstack([shared.sum(axis=1), own.reshape(len(own), -1)])

    @cached_property
    def _thinned_average(self) -> tuple[Floats, Ints]:
        """`_open_to(MISSING)`; with many groups, a systematic sample of their own components."""
        n_shared, n_draws = self.design["n_shared"], len(self.each_draw)
        if self._average.shape[1] <= max(n_shared + MAX_OWN, self.draws["new_weights"].shape[1]):
            return self._open_to(MISSING)
        weights = self._average[:, : n_shared + MAX_OWN].copy()
        chosen = np.indices(weights.shape)[1]
        for draw, own in enumerate(self._average[:, n_shared:]):
            totals = own.cumsum()
            weights[draw, n_shared:] = step = totals[-1] / MAX_OWN
            points = step * (np.arange(MAX_OWN) + (draw + 0.5) / n_draws)
            chosen[draw, n_shared:] = n_shared + totals.searchsorted(points)
        return weights, chosen
