"""Taking responses to the scale of the normal mixture, by rules learned in training.

Censoring, rounding and bounds are one mechanism: each row gets an interval, in which samplers
draw a latent value. The rules are plain data:

- `step`: the recording step, or 0. `celled` lists the values that get a cell that wide, and is
  None if all do.
- `support`: the values of a coarse response, or None.
- `lattice`: the values of any other response that keeps to its step, or None. A fit adds
  `narrow` if its predictions are about as fine as that step, and so must be rounded to them.
- `bounds`, and `atoms`: those that carry a point mass (infinite for the others).
- `floor`, `ceiling`: values there or beyond are censored, at `floor_edge` and `ceiling_edge`.
- `far_piles`: a value beyond either that recurs, such as a code for "none", with that whole side
  as its cell: (lower, value, upper).
- `warp`, `location`, `scale`: the mixture sees (warp(y) − location) / scale.
"""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bnpreg._inputs.scaling import fences, tame_moments
from bnpreg._inputs.ties import (
    discrete_support,
    end_steps,
    is_coarse_at_mode,
    is_crowded_end,
    recording_step,
)
from bnpreg._inputs.training import Training
from bnpreg._inputs.warp import Warp
from bnpreg._inputs.warp_choice import choose_warp
from bnpreg._typing import Floats, Ints, Plain

WILD_SPANS = 3.0
WILD_SPANS_IF_WARPED = 10.0
COARSE = 0.25  # steps, in standard deviations of y
FINE = 0.01
PILE_SDS = 8  # the latent values of a pile spread this far, and must map back into its cell
FAR_PILE_ROWS = 3
UNBOUNDED = (-np.inf, np.inf)
Pile = tuple[float, float, float]


def read_bounds(y_bounds: Any, lower: Floats, upper: Floats, positive: bool) -> tuple[float, float]:
    """The bounds as floats, checked against the responses; survival times are `positive`."""
    try:
        low, high = (
            default if bound is None else float(bound)
            for bound, default in zip(y_bounds, UNBOUNDED, strict=True)
        )
    except (TypeError, ValueError):
        raise ValueError(f"y_bounds must be a pair of numbers or None, not {y_bounds!r}.") from None
    low = max(low, 0.0) if positive else low
    if not low < high:
        raise ValueError(f"y_bounds must be a lower bound and a larger upper one: {y_bounds!r}.")
    outside = np.concatenate([upper[upper < low], lower[(lower >= high) & (upper > high)]])
    if len(outside):
        raise ValueError(
            f"y has {len(outside)} value(s) outside y_bounds={y_bounds!r}, such as {outside[0]}."
        )
    return low, high


def learn_response(
    data: Training,
    *,
    bounds: tuple[float, float],
    resolution: str | float | None,
    transform: bool,
    standardize: bool,
    plain_cells: bool = False,
    straight: bool = True,
) -> Plain:
    """Learn the rules from encoded covariates and responses still in the user's units.

    With `plain_cells`, ties get cells of one step and no other treatment. `straight` is as in
    `choose_warp`.
    """
    lower, upper = data.lower, data.upper
    typical = typical_values(lower, upper, bounds)
    order = np.argsort(typical, kind="stable")
    order = order[np.isfinite(typical[order])]
    if len(order) == 0:
        raise ValueError("y says nothing: every one of its intervals is open at both ends.")
    ordered = typical[order]
    tame = fences(ordered, WILD_SPANS) if standardize else UNBOUNDED
    location, spread = tame_moments(ordered, *tame)
    is_tame = (ordered >= tame[0]) & (ordered <= tame[1])
    extent = float(ordered[is_tame][0]), float(ordered[is_tame][-1])
    exact = (lower == upper)[order]
    values, counts = np.unique(ordered[exact & is_tame], return_counts=True)

    may_round = exact.all() and not plain_cells
    rules = _learn_recording(values, counts, spread, resolution, bounds, may_round)
    if spread == 0:
        spread = rules["step"] = rules["step"] or 1e-6 * (abs(location) or 1.0)
        rules["celled"] = None
    transform = transform and standardize and extent[0] < extent[1]
    open_bounds = UNBOUNDED
    if transform and rules["support"] is None:
        open_bounds = _open_bounds(bounds, ordered, tame)
    piled = [
        standardize
        and not plain_cells
        and resolution == "auto"
        and rules["support"] is None
        and is_crowded_end(counts[::direction])
        and values[::direction][0] == ordered[::direction][0] != bounds[::direction][0]
        for direction in (1, -1)
    ]
    # The map is straight beyond a pile, so it keeps no bound on that side out of reach.
    atoms = tuple(np.where(np.isinf(open_bounds) | piled, bounds, UNBOUNDED).tolist())
    limits = np.where(piled, extent, atoms)

    warp = Warp(origin=location, unit=spread) if standardize else Warp()
    if transform:
        # A spike, or the point where observation stopped, is a poor guide to shape.
        spikes = values[(counts > 0.2 * len(ordered)) & (rules["support"] is None)]
        usable = is_tame & (ordered > limits[0]) & (ordered < limits[1])
        usable &= np.isfinite(upper - lower)[order] & ~np.isin(ordered, spikes)
        if len(np.unique(ordered[usable])) < 2:
            usable = is_tame
        chosen = choose_warp(
            data.X[order[usable]],
            data.n_levels,
            ordered[usable],
            open_bounds=open_bounds,
            knots=tuple(np.clip(ordered[[0, -1]], *tame).tolist()),
            step=rules["step"],
            straight=straight,
        )
        warp = warp if chosen.curve == "identity" else chosen
    location, scale = 0.0, 1.0
    if warp.curve != "identity":
        location, scale = tame_moments(warp.forward(ordered[is_tame]), *UNBOUNDED)
        tame = fences(ordered, WILD_SPANS_IF_WARPED)
    widths = np.maximum(end_steps(values[counts > 1], rules["step"]), 1e-6 * spread) / 2
    warp = _squeeze_beyond(warp, piled, extent, PILE_SDS * scale / widths)

    # Beyond a fence, only the side is trusted. On a bound or a pile, the latent value is free.
    ends = np.clip(limits, *tame)
    edges = ends + widths * [1, -1] * piled
    far_piles = _far_piles(ordered[exact], tame) if may_round and rules["support"] is None else []
    if far_piles:  # rounding would pull their mass back to the end of the lattice
        rules["lattice"] = None
    return rules | {
        "far_piles": far_piles,
        "bounds": bounds,
        "atoms": atoms,
        "floor": float(ends[0]),
        "ceiling": float(ends[1]),
        "floor_edge": float(edges[0]),
        "ceiling_edge": float(edges[1]),
        "warp": asdict(warp),
        "location": location,
        "scale": scale,
        "extent": extent,
    }


def encode_response(rules: Plain, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """The intervals on the mixture's scale, and a starting value inside each."""
    typical = typical_values(lower, upper, rules["bounds"]).clip(rules["floor"], rules["ceiling"])
    below, above = upper <= rules["floor"], lower >= rules["ceiling"]
    open_below = below | (lower < rules["atoms"][0])
    open_above = above | (upper >= rules["atoms"][1])
    lower, upper = _cells(rules, lower, upper)
    if rules["support"] is None:
        upper = np.where(below, rules["floor_edge"], upper)
        lower = np.where(above, rules["ceiling_edge"], lower)
    else:  # the outermost cells hold the wild values too
        edges = cell_edges(rules["support"])
        lower, upper = np.minimum(lower, edges[-2]), np.maximum(upper, edges[1])
    lower, upper = np.where(open_below, -np.inf, lower), np.where(open_above, np.inf, upper)

    warp = Warp(**rules["warp"])
    lower, upper, start = (
        (warp.forward(y) - rules["location"]) / rules["scale"] for y in (lower, upper, typical)
    )
    start = np.where(np.isfinite(start), start, 0.0)
    if np.ptp(start) == 0:  # models take scales from the starting values
        start += np.linspace(-0.4, 0.4, len(start))
    return lower, upper, start.clip(lower, upper)


def piles(rules: Plain) -> list[Pile]:
    """The values at which responses pile up, each between the ends of its cell."""
    ends = (rules["floor"], rules["floor_edge"]), (rules["ceiling"], rules["ceiling_edge"])
    halves = [(value, abs(edge - value)) for value, edge in ends if edge != value]
    return [(y - half, y, y + half) for y, half in halves] + rules.get("far_piles", [])


def default_grid(rules: Plain, size: int = 200) -> Floats:
    """Points that cover the tame responses with a margin, evenly on the mixture's scale."""
    warp = Warp(**rules["warp"])
    low, high = warp.forward(rules["extent"])
    margin = 0.3 * (high - low) or 3.0
    grid = warp.inverse(np.linspace(low - margin, high + margin, size))
    if (support := rules["support"]) is not None:
        return support[(support >= grid[0]) & (support <= grid[-1])]
    low, high = warp.forward(np.clip(grid[[0, -1]], *rules["atoms"]))
    return warp.inverse(np.linspace(low, high, size)).clip(*rules["bounds"])


def cell_edges(support: Floats) -> Floats:
    """The edges of the cells around sorted values; the outer two are infinite."""
    return np.concatenate([[-np.inf], support[:-1] + np.diff(support) / 2, [np.inf]])


def typical_values(lower: Floats, upper: Floats, bounds: tuple[float, float] = UNBOUNDED) -> Floats:
    """The middle of each interval, or its one informative end; not finite if it has none."""
    has_lower = (lower > bounds[0]) | (upper == bounds[0])
    has_upper = (upper < bounds[1]) | (lower == bounds[1])
    low = np.where(has_lower, np.maximum(lower, bounds[0]), np.where(has_upper, upper, np.nan))
    high = np.where(has_upper, np.minimum(upper, bounds[1]), low)
    return low + (high - low) / 2


def _learn_recording(
    values: Floats,
    counts: Ints,
    spread: float,
    resolution: str | float | None,
    bounds: tuple[float, float],
    may_round: bool,
) -> Plain:
    if not isinstance(resolution, str):
        step, celled, plausible = float(resolution or 0), None, True
    else:
        step, n_repeats = recording_step(values, counts), counts.sum() - len(values)
        # Untied values stay exact where that makes no difference, since they sample faster.
        rounded = step > FINE * spread and n_repeats >= counts.sum() / 4
        celled, plausible = None if rounded else values[counts > 1], n_repeats >= 5
    support = lattice = None
    if plausible and may_round and len(values) > 1 and step > 0:
        if step > COARSE * spread or is_coarse_at_mode(values, counts, step):
            support = discrete_support(values, counts, step, bounds, guess_ends=True)
        else:
            lattice = discrete_support(values, counts, step, bounds, guess_ends=False)
    return {"step": step, "celled": celled, "support": support, "lattice": lattice}


def _far_piles(y: Floats, tame: tuple[float, float]) -> list[Pile]:
    """On each side, the value that most of the wild responses share, if it is no accident."""
    found = []
    for lower, upper in (-np.inf, tame[0]), (tame[1], np.inf):
        values, counts = np.unique(y[(lower < y) & (y < upper)], return_counts=True)
        if counts.max(initial=0) >= max(FAR_PILE_ROWS, counts.sum() / 2):
            found.append((lower, float(values[counts.argmax()]), upper))
    return found


def _open_bounds(
    bounds: tuple[float, float], ordered: Floats, tame: tuple[float, float]
) -> tuple[float, float]:
    """The bounds with no value on them, which a transform must put out of reach."""
    low = bounds[0] if ordered[0] > bounds[0] else -np.inf
    high = bounds[1] if ordered[-1] < bounds[1] else np.inf
    # A logit to a remote bound would give an exponential tail; no mass gets that far anyway.
    if np.isfinite(low) and np.isfinite(high):
        return low if low >= tame[0] else -np.inf, high if high <= tame[1] else np.inf
    return low, high


def _squeeze_beyond(
    warp: Warp, piled: list[bool], extent: tuple[float, float], slopes: Floats
) -> Warp:
    """Give a pile a wide cell on the mixture's scale, which maps back to a narrow one in y."""
    return replace(
        warp,
        knots=tuple(np.where(piled, extent, warp.knots).tolist()),
        slopes=tuple(np.where(piled, slopes, warp.slopes).tolist()),
    )


def _cells(rules: Plain, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Widen exact values to the cells that round to them."""
    if rules["support"] is not None:
        edges = cell_edges(rules["support"])
        cell = edges.searchsorted(lower, "right")
        return edges[cell - 1], edges[cell]
    widened = lower == upper
    if rules["celled"] is not None:
        widened &= np.isin(lower, rules["celled"])
    half = widened * rules["step"] / 2
    lower, upper = lower - half, upper + half
    # A bound keeps only its own point, so the rest of its cell goes to the next value.
    low, high = rules["atoms"]
    lower = np.where(widened & (lower < low + 1.001 * half), low, lower)
    upper = np.where(widened & (upper > high - 1.001 * half), high, upper)
    return lower, upper
