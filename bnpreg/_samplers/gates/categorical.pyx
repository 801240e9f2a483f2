"""A kernel for categorical covariates."""

import numpy as np

cimport cython
from libc.math cimport lgamma
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows
from bnpreg._samplers.discrete cimport normalize
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.variates cimport log_gamma


def level_slots(codes, n_levels):
    """Number the levels of all columns in one run; a missing cell gets the slot after them."""
    slots = codes + (np.cumsum(n_levels) - n_levels)
    return np.ascontiguousarray(np.where(np.isnan(codes), np.sum(n_levels), slots), np.intc)


@cython.final
cdef class CategoricalGate(Block):
    """x_j | k ~ Categorical(θ_kj), θ_kj ~ Dirichlet(prior, ..., prior), for each column j.

    This is the discrete kernel of Quintana et al. (2022), eq. 22. Missing cells drop out.
    """

    def __init__(self, n_components, slots, n_levels, prior):
        self.slots, self.prior = slots, prior
        self.n_columns, self.n_slots = len(n_levels), np.sum(n_levels)
        self.first_slot = np.append(0, np.cumsum(n_levels)).astype(np.intp)
        self.counts, self.log_probability = np.zeros((2, n_components, self.n_slots + 1))

    def draw(self, Rows rows, rng):
        """The atoms up to the last active one; inactive ones are zero."""
        active = np.asarray(rows.active)[:rows.n_active]
        result = np.zeros((rows.active[rows.n_active - 1] + 1, self.n_slots))
        result[active] = np.asarray(self.log_probability)[active, :self.n_slots]
        return {"level_log_probability": result}

    cdef void gather(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t i, j
        if self.n_columns:
            self.counts[:, :] = 0
            for i in range(rows.n_rows):
                for j in range(self.n_columns):
                    self.counts[rows.labels[i], self.slots[i, j]] += 1

    cdef double log_marginal(self, const double* counts) noexcept nogil:
        cdef Py_ssize_t j, slot
        cdef double seen, mass, total = 0, empty = lgamma(self.prior)
        for j in range(self.n_columns):
            seen = 0
            for slot in range(self.first_slot[j], self.first_slot[j + 1]):
                if counts[slot]:
                    total += lgamma(self.prior + counts[slot]) - empty
                    seen += counts[slot]
            if seen:
                mass = self.prior * (self.first_slot[j + 1] - self.first_slot[j])
                total += lgamma(mass) - lgamma(mass + seen)
        return total

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t a, j, k, slot
        cdef double* logs
        self.gather(rows)
        for a in range(rows.n_active):
            k = rows.active[a]
            logs = &self.log_probability[k, 0]
            for j in range(self.n_columns):
                for slot in range(self.first_slot[j], self.first_slot[j + 1]):
                    logs[slot] = log_gamma(rng, self.prior + self.counts[k, slot])
                normalize(logs + self.first_slot[j], self.first_slot[j + 1] - self.first_slot[j])
        return 0

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t a, i, j
        cdef const double* logs
        cdef double total
        for a in range(rows.n_active if self.n_columns else 0):
            logs = &self.log_probability[rows.active[a], 0]
            for i in range(min(width, rows.n_rows - start)):
                total = 0
                for j in range(self.n_columns):
                    total += logs[self.slots[start + i, j]]
                log_w[a * TILE + i] += total
