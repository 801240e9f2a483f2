"""What a long-running server needs: fits that give their memory back, and shared models."""

import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from battery.catalogue import EXAMPLES, NAMES
from numpy.testing import assert_array_equal

N_THREADS = 4

# The method cache keeps attribute names alive. Python 3.13 renamed the function.
clear_interpreter_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def leaks(job, n_runs=12):
    """Whether every run of `job` leaves more memory held; a cache stops growing, a leak never.

    The samplers allocate only through Python and NumPy, so tracemalloc sees all that they hold.
    """
    job()
    held = np.zeros(n_runs, dtype=np.int64)
    gc.freeze()  # so that collections skip the rest of the test session
    tracemalloc.start()
    try:
        for run in range(n_runs):
            job()
            gc.collect()
            clear_interpreter_caches()
            held[run] = tracemalloc.get_traced_memory()[0]
            if run and held[run] <= held[run - 1]:
                return False
        return True
    finally:
        tracemalloc.stop()
        gc.unfreeze()


def test_a_leak_of_one_small_array_is_found():
    kept = []
    assert leaks(lambda: kept.append(np.zeros(1)))


@pytest.mark.parametrize("name", NAMES)
def test_repeated_fits_leak_no_memory(name):
    example = EXAMPLES[name]
    assert not leaks(lambda: example.predict(example.fit()))


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_thread_switches")
@pytest.mark.parametrize("name", NAMES)
def test_one_model_serves_several_threads(name):
    example = EXAMPLES[name]
    model, start = example.fit(), Barrier(N_THREADS)

    def serve(_):
        start.wait()
        return [example.predict(model) for _ in range(2)]

    # The threads go first, so that they also race to fill any cache.
    with ThreadPoolExecutor(N_THREADS) as pool:
        answers = np.concatenate(list(pool.map(serve, range(N_THREADS))))
    assert_array_equal(answers, np.broadcast_to(example.predict(model), answers.shape))
