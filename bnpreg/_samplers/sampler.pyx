"""What `_chains` needs of a Markov chain, whatever its algorithm."""

import math

import numpy as np

from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport bit_generator


def aligned_zeros(shape, dtype=np.float64):
    """Zeros that start on a cache line, without which vector loops run at 60% of their speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start:start + size].view(dtype).reshape(shape)


cdef class Stateful:
    """Something whose whole memory between sweeps is a few named arrays.

    A chain is rebuilt from those arrays at arbitrary sweeps, perhaps in another process.
    Anything else that a sweep reads must be constant, or recomputed from them to the bit.
    """

    def __cinit__(self):
        self.variables = {}
        self.recorded = []

    def variable(self, name, initial, *, record=False, dtype=np.float64):
        """Declare a state variable and return its live array; a scalar gets length 1."""
        array = aligned_zeros(np.shape(initial), dtype)
        array[...] = initial
        self.variables[name] = array
        if record:
            self.recorded.append(name)
        return np.atleast_1d(array)


cdef class Sampler(Stateful):
    """A Markov chain. One whose arrays change shape overrides `get_state` and `set_state`."""

    cdef int sweep(self, bitgen_t* rng, Py_ssize_t index, Py_ssize_t n_warmup) except -1 nogil:
        """Update everything once. Adaptation is allowed only while `index < n_warmup`."""
        with gil:
            raise NotImplementedError

    def initialize(self, rng):
        """Choose the starting point of a new chain."""

    def run(self, rng, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_warmup):
        """Make the sweeps numbered from `start` up to `stop`, without the GIL."""
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Py_ssize_t index
        with nogil:
            for index in range(start, stop):
                self.sweep(stream, index, n_warmup)

    def draw(self, rng):
        """Copy what prediction and summaries need of the current state."""
        return {name: self.variables[name].copy() for name in self.recorded}

    def labels(self):
        """The current component of each row, as an index into the components of `draw`."""
        return self.variables["labels"]

    def get_state(self):
        return {name: array.copy() for name, array in self.variables.items()}

    def set_state(self, state):
        for name, array in state.items():
            self.variables[name][...] = array
