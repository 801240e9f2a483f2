"""Running Markov chains: seeds, parallelism, progress and Ctrl-C.

Chains advance in short rounds. Each round is a pure function from plain state to plain state
and draws, so any joblib backend can run it or run it again without changing a draw.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from operator import call
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from bnpreg._samplers.sampler import Sampler
from bnpreg._typing import Arrays, Plain

ROUND_SECONDS = 0.4
MAX_GROWTH = 25  # rounds lengthen as a fit goes on, since each one moves the state and the data


@dataclass(frozen=True)
class Schedule:
    """Which sweeps adapt and which are kept."""

    n_warmup: int
    first_kept: int  # sweeps already made when draws start to count
    n_draws: int
    thin: int
    label_stride: int  # labels are kept for one draw in this many

    @property
    def end(self) -> int:
        return self.first_kept + self.n_draws * self.thin


@dataclass
class Round:
    """How long chains run before reporting back. Threads share it, so it can call them off."""

    seconds: float
    cancelled: bool = False


@cache
def _thread_pools() -> ThreadpoolController:
    """Made once, since finding the loaded libraries takes longer than a small fit."""
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Small matrices gain nothing from more, and results would depend on their number."""
    return _thread_pools().limit(limits=1, user_api="blas")


def new_chain(seed: np.random.SeedSequence) -> Plain:
    """The state of a chain that has not started."""
    return {"sweep": 0, "stream": np.random.PCG64(seed).state, "variables": None}


def advance(
    build: Callable[[], Sampler], chain: Plain, schedule: Schedule, current: Round
) -> tuple[Plain, list[Arrays], list[NDArray[Any]]]:
    """Run a chain for one round; return its new state, its draws and their labels.

    The clock decides only where the round ends, never what is drawn.
    """
    rng = np.random.default_rng(0)
    rng.bit_generator.state = chain["stream"]
    sampler = build()
    deadline = time.perf_counter() + current.seconds
    if chain["variables"] is None:
        sampler.initialize(rng)
    else:
        sampler.set_state(chain["variables"])

    sweep, stride, draws, labels = chain["sweep"], 1, [], []
    while sweep < schedule.end:
        index = max(sweep - schedule.first_kept, 0) // schedule.thin
        next_kept = schedule.first_kept + (index + 1) * schedule.thin
        start, sweep = sweep, min(sweep + stride, next_kept)
        began = time.perf_counter()
        sampler.run(rng, start, sweep, schedule.n_warmup)
        now = time.perf_counter()
        if now - began < min(current.seconds, ROUND_SECONDS) / 50:
            stride = 2 * (sweep - start)
        if sweep == next_kept:
            draws.append(sampler.draw(rng))
            if index % schedule.label_stride == 0:
                kept = sampler.labels()
                labels.append(kept.astype(np.min_scalar_type(-1 - kept.max())))
        if now > deadline or current.cancelled:
            break
    state = {"sweep": sweep, "stream": rng.bit_generator.state, "variables": sampler.get_state()}
    return state, draws, labels


def run_chains(
    builders: Sequence[Callable[[], Sampler]],
    chains: Sequence[Plain],
    schedule: Schedule,
    *,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[list[Plain], Arrays, list[NDArray[Any]]]:
    """Run each chain to the end of the schedule.

    Returns the final states, the draws with leading axes (chain, draw), and for each chain
    the kept labels, of shape (kept, rows).
    """
    chains = list(chains)
    draws: list[list[Arrays]] = [[] for _ in chains]
    labels: list[list[NDArray[Any]]] = [[] for _ in chains]
    total = sum(schedule.end - chain["sweep"] for chain in chains)
    began = time.perf_counter()
    with (
        _workers(n_jobs) as (run_all, current),
        tqdm(total=total, unit="sweep", disable=not verbose) as progress,
    ):
        while running := [c for c, chain in enumerate(chains) if chain["sweep"] < schedule.end]:
            growth = np.clip((time.perf_counter() - began) / 4, 1, 4 if verbose else MAX_GROWTH)
            current.seconds = ROUND_SECONDS * growth
            rounds = run_all(
                [partial(advance, builders[c], chains[c], schedule, current) for c in running]
            )
            for c, (state, new_draws, new_labels) in zip(running, rounds, strict=True):
                progress.update(state["sweep"] - chains[c]["sweep"])
                chains[c] = state
                draws[c] += new_draws
                labels[c] += new_labels
    stacked = {}
    for name in draws[0][0]:
        values = np.stack(pad_alike([draw[name] for chain in draws for draw in chain]))
        stacked[name] = values.reshape(len(chains), schedule.n_draws, *values.shape[1:])
    return chains, stacked, [np.stack(kept) for kept in labels]


@contextmanager
def _workers(n_jobs: int | None) -> Iterator[tuple[Callable[[list[Any]], Iterator[Any]], Round]]:
    """A function that runs tasks in order, and their round, which is cancelled on the way out.

    Even one worker is a thread of its own, so that Ctrl-C need not wait for a long sweep.
    """
    current, thread = Round(ROUND_SECONDS), ThreadPoolExecutor(1)
    try:
        if effective_n_jobs(n_jobs) == 1:
            yield partial(thread.map, call), current
        else:
            with Parallel(
                n_jobs, prefer="threads", return_as="generator", batch_size=1
            ) as parallel:
                job = partial(delayed(_in_worker), os.getpid())
                yield lambda tasks: parallel(map(job, tasks)), current
    finally:
        current.cancelled = True
        thread.shutdown(wait=False, cancel_futures=True)


def _in_worker(pid: int, task: Callable[[], Any]) -> Any:
    # Another process has its own thread pools. Threads must leave them alone, or would race.
    with one_blas_thread() if os.getpid() != pid else nullcontext():
        return task()


def pad_alike(arrays: Sequence[NDArray[Any]], first_axis: int = 0) -> list[NDArray[Any]]:
    """Pad with trailing zeros to one shape, since the number of clusters varies between draws."""
    shapes = {array.shape[first_axis:] for array in arrays}
    if len(shapes) == 1:
        return list(arrays)
    shape = tuple(map(max, zip(*shapes, strict=True)))
    padded = [np.zeros(array.shape[:first_axis] + shape, array.dtype) for array in arrays]
    for target, array in zip(padded, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return padded
