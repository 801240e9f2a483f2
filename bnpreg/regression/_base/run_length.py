"""Run lengths for samplers whose sweeps are cheap on small tables."""

import numpy as np

BUDGET = 5e5  # work between two kept draws; a unit takes a nanosecond or two
MIN_THIN, MAX_THIN = 2, 10


def affordable_run(work_per_sweep: float) -> dict[str, int]:
    """Longer chains where they cost little."""
    thin = int(np.clip(BUDGET / work_per_sweep, MIN_THIN, MAX_THIN))
    return {"n_warmup": max(200, 40 * thin), "thin": thin}
