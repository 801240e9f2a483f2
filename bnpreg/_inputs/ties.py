"""What tied responses reveal about how they were recorded."""

import numpy as np

from bnpreg._typing import Floats, Ints

MAX_SUPPORT = 2000


def recording_step(values: Floats, counts: Ints) -> float:
    """The step between the sorted distinct `values`, or 0 if none is tied."""
    tied = counts > 1
    if len(values) < 2 or not tied.any():
        return 0.0
    # Gaps between tied values ignore strays, but mean nothing if ties are mere accidents.
    others = np.delete(counts, counts.argmax())
    if tied.sum() > 1 and others[others > 1].sum() >= 0.75 * others.sum():
        values = values[tied]
    gaps = np.sort(np.diff(values))
    return float(gaps[(len(gaps) - 1) // 2])


def discrete_support(
    values: Floats, counts: Ints, step: float, bounds: tuple[float, float], *, guess_ends: bool
) -> Floats | None:
    """The values that a response can take, or None if it does not keep to a scale.

    An even scale runs on past the values seen. With `guess_ends`, it stops at zero if none is
    negative, and at an end so crowded that values beyond it would have been seen.
    """
    mode = values[counts.argmax()]
    steps = (values - mode) / step
    on_scale = np.abs(steps - steps.round()) < 1e-4
    strays = max(1, 0.02 * counts.sum())
    if counts[~on_scale].sum() > strays or steps[-1] - steps[0] > MAX_SUPPORT:
        # An uneven scale, such as school grades, shows in that nearly every value recurs often.
        uneven = counts[counts == 1].sum() <= strays and np.median(counts) >= 10
        return values[counts > 1] if uneven and guess_ends else None
    lowest, highest = steps[[0, -1]].round()  # the scale must reach the strays too
    values, counts, steps = values[on_scale], counts[on_scale], steps[on_scale].round()
    if len(values) < 2:
        return None
    reach = 2 * max(5, steps[-1] - steps[0])
    first = lowest - (0 if guess_ends and _ends_abruptly(counts) else reach)
    last = highest + (0 if guess_ends and _ends_abruptly(counts[::-1]) else reach)
    unit = (values[-1] - values[0]) / (steps[-1] - steps[0])
    support = mode + unit * np.arange(first, last + 1)
    # Values not yet seen will be written with as many decimals as those that were.
    decimals = 1 - int(np.floor(np.log10(unit)))
    if np.array_equal(values, values.round(decimals)):
        support = support.round(decimals)
    support[(steps - first).astype(np.intp)] = values  # to the last bit
    floor = max(bounds[0], 0.0) if guess_ends and values[0] >= 0 else bounds[0]
    support = support[(support > floor - 1e-4 * step) & (support < bounds[1] + 1e-4 * step)]
    return np.clip(support, floor, bounds[1])


def is_coarse_at_mode(values: Floats, counts: Ints, step: float) -> bool:
    """Whether the commonest value and a neighbour each hold a tenth of the rows, as in counts.

    A long tail can make such a step look fine beside the standard deviation.
    """
    near = np.abs(values - values[counts.argmax()]) < 1.001 * step
    return bool(np.count_nonzero(counts[near] >= max(5, 0.1 * counts.sum())) > 1)


def end_steps(tied: Floats, step: float) -> Floats:
    """The step at each end of the sorted tied values: less than `step` if they are closer there."""
    return np.minimum(np.diff(tied)[[0, -1]], step) if len(tied) > 1 else np.full(2, step)


def is_crowded_end(counts: Ints) -> bool:
    """Whether the first value is a pile at the end of the scale, such as many zeros."""
    return bool(
        len(counts) > 1
        and counts[0] >= max(5, 0.05 * counts.sum(), counts[1], 3 * np.median(counts[1:]))
    )


def _ends_abruptly(counts: Ints) -> bool:
    """Whether the decline towards the first value would have put five rows beyond it."""
    return bool(counts[0] ** 2 >= 5 * max(counts[:2]))
