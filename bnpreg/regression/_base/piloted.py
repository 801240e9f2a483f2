"""Starting a chain on a long table from a long run on a sample of its rows.

A mixture needs about as many sweeps to find its components whatever the number of rows, and on a
sample they cost little.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bnpreg._inputs import Training
from bnpreg._samplers.blocked import BlockedSampler

Builder = Callable[[int], BlockedSampler]
MIN_ROWS = 20_000
PILOT_COST = 100  # in sweeps of the whole table


def has_pilot(data: Training) -> bool:
    return len(data.y) > MIN_ROWS and data.y.ndim == 1


def piloted(prepare: Callable[[Training], Builder], data: Training) -> Builder:
    """`prepare(data)`, with a pilot for each chain if the table is long."""
    if not has_pilot(data):
        return prepare(data)
    n = len(data.y)
    rows = np.random.default_rng(0).choice(n, int(30 * np.sqrt(n)), replace=False)
    n_sweeps = PILOT_COST * n // len(rows)
    return partial(PilotedSampler, prepare(data), prepare(data.take(rows)), n_sweeps)


class PilotedSampler(BlockedSampler):
    """The sampler that `build` makes, started where that of `build_pilot` gets to."""

    def __init__(self, build: Builder, build_pilot: Builder, n_sweeps: int, chain: int) -> None:
        whole = build(chain)
        super().__init__(whole.rows, whole.blocks, start=None)
        self.build_pilot, self.n_sweeps = partial(build_pilot, chain), n_sweeps

    def initialize(self, rng: np.random.Generator) -> None:
        pilot = self.build_pilot()
        pilot.initialize(rng)
        pilot.run(rng, 0, self.n_sweeps, self.n_sweeps)
        self.follow(pilot, rng)
