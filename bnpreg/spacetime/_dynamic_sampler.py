"""Setting up the blocked sampler of a mixture that evolves in time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import Block, BlockedSampler, Rows, as_columns
from bnpreg._samplers.clock import Clock
from bnpreg._samplers.experts.dynamic_linear import DynamicLinearExpert
from bnpreg._samplers.experts.linear import LinearExpert
from bnpreg._samplers.gates.dirichlet_process import DirichletProcessGate
from bnpreg._samplers.gates.markov_sticks import MarkovSticksGate
from bnpreg._samplers.missing import Gaps
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Floats, Ints, Plain
from bnpreg.regression._linear.atoms import random_bands, residuals
from bnpreg.regression._linear.features import Features, features
from bnpreg.spacetime._evolution import scaled_times

MAX_BANDS = 6


def sampler_builder(design: Plain, data: Training) -> Callable[[int], Sampler]:
    dynamics, times, size = design["dynamics"], scaled_times(design, data.X), design["n_components"]
    index = np.where(np.isnan(times), -1, dynamics["times"].searchsorted(times))
    static = features(design["encoding"], data.X)
    terms = Features(np.hstack([static.values, dynamics["basis"][index, 1:]]))
    ranks = _local_ranks(residuals(terms, data.y), index)
    start = partial(random_bands, ranks, terms.values.shape[1], min(size, MAX_BANDS))
    make_rows = partial(Rows, size, data.y, data.lower, data.upper)
    return partial(_sampler, design, make_rows, as_columns(terms.values), static.gaps, index, start)


def _local_ranks(values: Floats, index: Ints) -> Floats:
    """Ranks among rows near in time, so that each starting component spans all times."""
    n = len(values)
    window = np.argsort(np.argsort(index, kind="stable")) // max(20, int(np.sqrt(n)))
    ranks = np.argsort(np.lexsort([values, window]))
    sizes = np.bincount(window)
    return (ranks - (sizes.cumsum() - sizes)[window] + 0.5) / sizes[window]


def _sampler(
    design: Plain,
    make_rows: Callable[[], Rows],
    columns: Floats,
    gaps: Gaps | None,
    index: Ints,
    start: Callable[[np.random.Generator], Ints],
    chain: int,
) -> Sampler:
    size, dynamics, clock = design["n_components"], design["dynamics"], Clock(index)
    live_index, linear = clock.variables["time_index"], (size, columns, gaps, design["atoms"])
    if design["evolve"] == "weights":
        expert = LinearExpert(*linear)
    else:
        expert = DynamicLinearExpert(*linear, dynamics, live_index, clock.unknown)
    gate: Block
    if design["evolve"] == "atoms":
        gate = DirichletProcessGate(size, *design["concentration"])
    else:
        rate, sd = design["jump_rate"]
        gate = MarkovSticksGate(
            size, dynamics["times"], live_index, design["concentration"], rate, sd, expert
        )
    clock.follow(expert, gate.variables.get("sticks"))
    return BlockedSampler(make_rows(), [clock, gate, expert], start)
