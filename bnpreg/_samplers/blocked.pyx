"""The blocked Gibbs driver: blocks given labels, then labels and latent responses given blocks."""

import numpy as np

from libc.string cimport memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.tiles cimport GRAIN, TILE, tile_loops
from bnpreg._samplers.sampler cimport Sampler, Stateful
from bnpreg._samplers.variates cimport bit_generator, truncated_normal, uniform

from bnpreg._samplers.sampler import aligned_zeros


def padded_length(n_rows):
    """An odd multiple of GRAIN, so that consecutive columns fall in different cache sets."""
    return (-(-n_rows // GRAIN) | 1) * GRAIN


def as_columns(values, dtype=np.float64):
    """Lay out an (n, d) array as blocks read it: (d, padded n), aligned and padded with zeros."""
    columns = aligned_zeros((*values.shape[1:], padded_length(len(values))), dtype)
    columns[..., :len(values)] = values.T
    return columns


cdef class Rows(Stateful):
    """What all blocks share: each row's label and response."""

    def __init__(self, n_components, y, lower, upper):
        self.n_rows = len(y)
        self.n_padded = (self.n_rows + GRAIN - 1) // GRAIN * GRAIN
        self.n_components = self.n_active = n_components
        self.labels = self.variable("labels", np.zeros(self.n_rows), dtype=np.intc)
        self.y = self.variable("y", as_columns(y))
        self.lower, self.upper = lower, upper
        self.counts = np.zeros(n_components)
        self.active = np.arange(n_components, dtype=np.intc)

    cdef void count(self) noexcept nogil:
        cdef Py_ssize_t i
        self.counts[:] = 0
        for i in range(self.n_rows):
            self.counts[self.labels[i]] += 1


cdef class Block(Stateful):
    """One factor of the mixture: a gate, an expert, or a move on the labels."""

    def __cinit__(self):
        self.loops = tile_loops()

    def initialize(self, Rows rows, rng):
        """Choose starting values, once the first labels are set."""

    def draw(self, Rows rows, rng):
        """Copy what prediction and summaries need of this block."""
        return {name: self.variables[name].copy() for name in self.recorded}

    def step(self, Rows rows, rng):
        """Update this block alone, so that it can be checked apart from the others."""
        rows.count()
        self.update(rows, bit_generator(rng))

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        return 0

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        pass


cdef class Expert(Block):
    """The block that models y."""

    cdef void moments(self, Rows rows, Py_ssize_t row, double* mean, double* sd) noexcept nogil:
        pass

    cdef void impute(self, Rows rows, Py_ssize_t start, Py_ssize_t stop,
                     bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i
        cdef double mean, sd
        for i in range(start, stop):
            if rows.lower[i] < rows.upper[i]:
                self.moments(rows, i, &mean, &sd)
                rows.y[i] = truncated_normal(rng, mean, sd, rows.lower[i], rows.upper[i])


cdef class BlockedSampler(Sampler):
    """A mixture of `blocks`, updated in the order given; exactly one is an `Expert`.

    `start(rng)` returns the labels of a new chain.
    """

    def __init__(self, Rows rows, blocks, start):
        cdef Block block
        self.rows, self.blocks, self.start = rows, tuple(blocks), start
        [self.expert] = [block for block in self.blocks if isinstance(block, Expert)]
        self.log_w = aligned_zeros((rows.n_components, TILE))
        self.variables.update(rows.variables)
        if len(self.blocks) > 8:
            raise ValueError("A blocked sampler takes at most eight blocks.")
        for block in self.blocks:
            if clash := self.variables.keys() & block.variables.keys():
                raise ValueError(f"Two blocks declare {clash}.")
            self.variables.update(block.variables)
            self.borrowed[self.n_blocks] = <void*>block
            self.n_blocks += 1

    def initialize(self, rng):
        self.variables["labels"][:] = self.start(rng)
        for block in self.blocks:
            block.initialize(self.rows, rng)

    def follow(self, BlockedSampler pilot, rng):
        """Start from the blocks of a chain on other rows; they must hold nothing per row."""
        for block in pilot.blocks:
            self.set_state(block.variables)
        self.rows.active[:] = pilot.rows.active
        self.rows.n_active = pilot.rows.n_active
        cdef bitgen_t* stream = bit_generator(rng)
        with nogil:
            self.allocate(stream)

    def draw(self, rng):
        draw = {}
        for block in self.blocks:
            draw.update(block.draw(self.rows, rng))
        return draw

    def log_weights(self):
        """Each row's unnormalised log weights in the last sweep, of shape (rows, components)."""
        cdef Rows rows = self.rows
        result = np.full((rows.n_padded, rows.n_components), -np.inf)
        for start in range(0, rows.n_rows, TILE):
            width = min(TILE, rows.n_padded - start)
            self.score(start, width)
            active = np.asarray(rows.active)[:rows.n_active]
            result[start:start + width, active] = np.asarray(self.log_w)[:len(active), :width].T
        return result[:rows.n_rows]

    cdef int sweep(self, bitgen_t* rng, Py_ssize_t index, Py_ssize_t n_warmup) except -1 nogil:
        cdef Py_ssize_t b
        self.rows.sweep = index
        self.rows.n_warmup = n_warmup
        self.rows.count()
        for b in range(self.n_blocks):
            (<Block>self.borrowed[b]).update(self.rows, rng)
        self.allocate(rng)
        return 0

    cdef void score(self, Py_ssize_t start, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t b
        memset(&self.log_w[0, 0], 0, self.rows.n_active * TILE * sizeof(double))
        for b in range(self.n_blocks):
            (<Block>self.borrowed[b]).add_log_weights(self.rows, start, width, &self.log_w[0, 0])

    cdef void allocate(self, bitgen_t* rng) noexcept nogil:
        cdef double uniforms[TILE]
        cdef int chosen[TILE]
        cdef Py_ssize_t tile, start, width, filled, i
        for tile in range((self.rows.n_rows + TILE - 1) // TILE):
            start = tile * TILE
            width = min(TILE, self.rows.n_padded - start)
            filled = min(TILE, self.rows.n_rows - start)
            self.score(start, width)
            for i in range(filled):
                uniforms[i] = uniform(rng)
            for i in range(filled, width):
                uniforms[i] = 0
            self.expert.loops.draw_labels(
                &self.log_w[0, 0], self.rows.n_active, uniforms, width, chosen
            )
            for i in range(filled):
                self.rows.labels[start + i] = self.rows.active[chosen[i]]
            self.expert.impute(self.rows, start, start + filled, rng)
