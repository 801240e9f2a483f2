"""Finding the trial patients who have no historical counterparts.

The mixture cannot do this: it puts a historical patient in every trial cluster, however unlike.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from bnpreg._inputs import Training
from bnpreg._inputs.notices import warn
from bnpreg._typing import Bools, Floats
from bnpreg.causal._reading import MIN_ARM
from bnpreg.regression._linear.features import features, learn_encoding

RANGE_MARGIN = 0.5  # historical standard deviations
NEIGHBOUR_MARGIN = 1.5  # times the distance within which 99% of the history has a neighbour
MIN_DISTANCE = 0.75  # in standard deviations; a different level is 1 away
# Chance puts a few patients a little past any margin, so they count only if many or far past it.
CROWD, FAR = 5, 2.5
MAX_PROBES = 2000


class OverlapWarning(UserWarning):
    """Some trial patients, or some covariates, have no counterpart in the history."""


def shared_columns(data: Training, treated: Bools) -> Bools:
    """The columns recorded in both arms, with a warning about those recorded in one."""
    seen = ~np.isnan(data.X)
    in_trial, in_history = np.array([seen[treated].any(axis=0), seen[~treated].any(axis=0)])
    if not (in_trial & in_history).any():
        raise ValueError("No column of X is recorded in both arms, so they cannot be matched.")
    if lonely := [data.names[j] for j in np.flatnonzero(in_trial != in_history)]:
        message = f"Columns {lonely} are recorded in one arm only, so they cannot be matched."
        warn(message, OverlapWarning)
    return in_trial & in_history


def find_unmatched(data: Training, treated: Bools, columns: Bools) -> dict[str, Bools]:
    """For each reason that applies to anyone, a mask of the trial patients it applies to."""
    history, reasons = data.X[~treated], {}
    for j in np.flatnonzero(columns):
        values, known = data.X[:, j], history[~np.isnan(history[:, j]), j]
        if data.n_levels[j]:
            reason = f"{data.names[j]!r} has a level that the history lacks"
            reasons[reason] = ~np.isin(values, known) & ~np.isnan(values)
        else:
            reason = f"{data.names[j]!r} is well outside the historical range"
            reasons[reason] = _beyond_chance(_margins_outside(values, known), treated)
    distances = _margins_from_neighbour(data, treated, columns)
    isolated = _beyond_chance(distances * ~np.any(list(reasons.values()), axis=0), treated)
    reasons["no historical patient has a similar combination of values"] = isolated
    return {reason: rows for reason, rows in reasons.items() if rows.any()}


def report_unmatched(reasons: dict[str, Bools], treated: Bools) -> Bools:
    """Warn about the unmatched, or refuse if too few others are left; return their mask."""
    unmatched = np.any([np.zeros_like(treated), *reasons.values()], axis=0)
    if reasons:
        n_unmatched, n_trial = unmatched.sum(), treated.sum()
        listed = "; ".join(f"for {rows.sum()}, {reason}" for reason, rows in reasons.items())
        report = (
            f"{n_unmatched} of {n_trial} trial patients have no historical counterpart: {listed}."
        )
        if n_trial - n_unmatched < MIN_ARM:
            raise ValueError(f"{report} This history cannot serve as a control for this trial.")
        warn(
            f"{report} The weights and effects refer to the other {n_trial - n_unmatched} only; "
            "unmatched_ marks those left out.",
            OverlapWarning,
        )
    return unmatched


def _beyond_chance(margins: Floats, treated: Bools) -> Bools:
    crowded = np.sum(margins > 1) >= CROWD * max(1, treated.sum() / np.sum(~treated))
    return margins > (1 if crowded else FAR)


def _margins_outside(values: Floats, known: Floats) -> Floats:
    """A margin is wider where the known values have a long tail, or are few."""
    ends = np.quantile(known, [0, 0.05, 0.95, 1])
    margins = np.maximum(np.diff(ends)[::2], RANGE_MARGIN * known.std()) * (1 + 10 / len(known))
    below, above = margins.clip(1e-9)
    return np.maximum((ends[0] - values) / below, (values - ends[-1]) / above)


def _margins_from_neighbour(data: Training, treated: Bools, columns: Bools) -> Floats:
    encoding = learn_encoding(data.take(np.flatnonzero(~treated)), np.flatnonzero(columns).tolist())
    # Missing cells get the values that the history expects, so they set nobody apart.
    points: Floats = features(encoding, data.X).values[:, 1:]
    points[:, data.n_levels[encoding["source"][1:]] > 2] /= np.sqrt(2)  # two indicators differ
    history = points[~treated]
    if (columns & (data.n_levels == 0)).any():
        history = np.unique(history, axis=0)  # repeated records would make any distance seem large
    neighbours = NearestNeighbors().fit(history)
    probes = history[:: -(-len(history) // MAX_PROBES)]
    usual = np.quantile(neighbours.kneighbors(probes, min(2, len(history)))[0][:, -1], 0.99)
    distances = np.zeros(len(points))
    distances[treated] = neighbours.kneighbors(points[treated], 1)[0][:, 0]
    return distances / max(NEIGHBOUR_MARGIN * usual, MIN_DISTANCE)
