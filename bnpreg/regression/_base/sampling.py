"""Sampling a model's posterior: starting its chains, or continuing them, and keeping draws.

A *run* is plain data: the model's `design`, the `draws`, `labels` and `label_indices` so far,
the state of the `chains`, and what is needed to continue them.
"""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from bnpreg._chains import Schedule, new_chain, pad_alike, run_chains
from bnpreg._inputs import Training
from bnpreg._inputs.weights import repeated_rows
from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Floats, Ints, Plain

MAX_LABEL_CELLS = 4_000_000
MAX_LABEL_DRAWS = 100  # per chain

# The parameters that may change when chains are continued.
ADJUSTABLE = {"n_warmup", "n_draws", "thin", "n_jobs", "random_state", "verbose", "warm_start"}


def new_run(data: Training, weights: Floats, parameters: Plain) -> Plain:
    """A run without a design or draws yet."""
    state = parameters["random_state"]
    if isinstance(state, np.random.Generator):
        entropy = state.integers(2**32, size=4).tolist()
    elif isinstance(state, int | np.integer):
        entropy = int(state)
    else:
        entropy = check_random_state(state).randint(2**32, size=4, dtype=np.uint32).tolist()
    return {
        "entropy": entropy,
        "fingerprint": _fingerprint(data, weights),
        "parameters": {key: value for key, value in parameters.items() if key not in ADJUSTABLE},
    }


def check_continuation(run: Plain, data: Training, weights: Floats, parameters: Plain) -> None:
    """Refuse to mix draws from different posteriors."""
    for name, old in run["parameters"].items():
        if parameters[name] is not old and repr(parameters[name]) != repr(old):
            raise ValueError(
                f"warm_start adds draws to the same model, but {name} has changed from {old!r}. "
                "Set warm_start=False to start afresh."
            )
    if run["fingerprint"] != _fingerprint(data, weights):
        raise ValueError(
            "warm_start adds draws for the same data, but X, y or sample_weight has changed. "
            "Set warm_start=False to start afresh."
        )


def stream(run: Plain, *key: int) -> np.random.SeedSequence:
    """An independent seed for each key: (0,) is the design, (1,) weights, (2, c) chain c."""
    return np.random.SeedSequence(run["entropy"], spawn_key=key)


def chain_rows(run: Plain, weights: Floats, n_chains: int) -> list[Ints]:
    """Each chain's rows, as indices among the rows of positive weight."""
    return repeated_rows(weights[weights > 0], n_chains, np.random.default_rng(stream(run, 1)))


def extend_run(
    run: Plain,
    prepare: Callable[[Plain, Training], Callable[[int], Sampler]],
    data: Training,
    weights: Floats,
    lengths: dict[str, int],
    *,
    n_jobs: int | None,
    verbose: bool,
) -> Plain:
    """Return the run with more draws; the run given is left as it was."""
    n_chains, n_draws = lengths["n_chains"], lengths["n_draws"]
    rows = chain_rows(run, weights, n_chains)
    prepared = {}  # chains that share their rows share the preparation
    for indices in rows:
        if id(indices) not in prepared:
            prepared[id(indices)] = prepare(run["design"], data.take(indices))
    builders = [partial(prepared[id(indices)], c) for c, indices in enumerate(rows)]

    chains = run.get("chains") or [new_chain(stream(run, 2, c)) for c in range(n_chains)]
    n_warmup = run.get("n_warmup", lengths["n_warmup"])
    n_cells = n_chains * max(len(weights), len(rows[0]))
    n_labelled = min(MAX_LABEL_DRAWS, max(1, MAX_LABEL_CELLS // n_cells))
    schedule = Schedule(
        n_warmup=n_warmup,
        first_kept=max(n_warmup, chains[0]["sweep"]),
        n_draws=n_draws,
        thin=lengths["thin"],
        label_stride=-(-n_draws // n_labelled),
    )
    chains, draws, kept = run_chains(builders, chains, schedule, n_jobs=n_jobs, verbose=verbose)
    labels = _labels_by_given_row(kept, rows, weights)
    indices = np.arange(0, n_draws, schedule.label_stride)

    n_before = run.get("n_draws", 0)
    if n_before:
        draws = {
            name: np.concatenate(pad_alike([run["draws"][name], new], first_axis=2), axis=1)
            for name, new in draws.items()
        }
        labels = np.concatenate([run["labels"], labels], axis=1)
        indices = np.concatenate([run["label_indices"], n_before + indices])
        if len(indices) > n_labelled:
            spread = np.linspace(0, len(indices) - 1, n_labelled).astype(np.intp)
            labels, indices = labels[:, spread], indices[spread]
    return run | {
        "chains": chains,
        "n_warmup": n_warmup,
        "n_draws": n_before + n_draws,
        "draws": draws,
        "labels": labels,
        "label_indices": indices,
    }


def _labels_by_given_row(
    kept: list[NDArray[Any]], rows: list[Ints], weights: Floats
) -> NDArray[Any]:
    """Labels of shape (chain, kept, n): those of a row's first copy, or -1 if it has none."""
    if (weights == 1).all():
        return np.stack(kept)
    labels = np.full((len(kept), len(kept[0]), len(weights)), -1, dtype=np.result_type(*kept))
    given = np.flatnonzero(weights)
    for target, source, indices in zip(labels, kept, rows, strict=True):
        distinct, first = np.unique(indices, return_index=True)
        target[:, given[distinct]] = source[:, first]
    return labels


def _fingerprint(data: Training, weights: Floats) -> list[int]:
    arrays = data.X, data.X_location, data.X_scale, data.lower, data.upper, weights
    return [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays]
