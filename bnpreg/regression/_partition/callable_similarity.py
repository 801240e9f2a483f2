"""Similarities that users write in Python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnpreg._inputs import Training
from bnpreg._typing import Floats, Ints, Plain


class CallableColumns:
    """Columns scored by functions from a cluster's observed values to their log similarity."""

    def __init__(self, rules: Plain) -> None:
        self.rules = rules

    @staticmethod
    def describe(data: Training, columns: Ints, functions: list[Any]) -> Plain:
        """What it takes to show each function its column as the user gave it."""
        return {
            "functions": [functions[j] for j in columns],
            "names": [data.names[j] for j in columns],
            "levels": [data.levels[j] for j in columns],
            "location": data.X_location[columns],
            "scale": data.X_scale[columns],
        }

    def training_log_ratios(self, i: int, labels: NDArray[np.int32], n_slots: int) -> Floats:
        return self.log_ratios(self.rules["members"][i : i + 1], labels, n_slots)[:, 0]

    def log_ratios(self, rows: Floats, labels: NDArray[np.int32], n_slots: int) -> Floats:
        """The change in each slot's log similarity if a row joined it: (slot, row)."""
        total = np.zeros((n_slots, len(rows)))
        for j, (column, new) in enumerate(zip(self.rules["members"].T, rows.T, strict=True)):
            seen = np.flatnonzero(~np.isnan(new))
            present = (labels >= 0) & ~np.isnan(column)
            alone = [self._score(j, new[[i]]) for i in seen]
            for k in range(n_slots if len(seen) else 0):
                cluster = column[present & (labels == k)]
                if len(cluster):
                    joined = [self._score(j, np.append(cluster, new[i])) for i in seen]
                    total[k, seen] += np.subtract(joined, self._score(j, cluster))
                else:
                    total[k, seen] += alone
        return total

    def _score(self, j: int, encoded: Floats) -> float:
        rules = self.rules
        if rules["levels"][j] is None:
            values = rules["location"][j] + rules["scale"][j] * encoded
        else:
            values = np.array(rules["levels"][j])[encoded.astype(np.intp)]
        score = rules["functions"][j](values)
        if np.ndim(score) or np.asarray(score).dtype.kind not in "biuf" or not np.isfinite(score):
            raise ValueError(
                f"The similarity of column {rules['names'][j]!r} must return one finite number, "
                f"the log similarity; it returned {score!r}."
            )
        return float(rules["settings"][j, 0] * score)
