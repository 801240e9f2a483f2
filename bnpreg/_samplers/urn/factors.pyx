"""What the urn driver asks of similarities and experts; factors.pxd explains each method."""

import numpy as np

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.atoms cimport AtomLoops
from bnpreg._samplers.loops.clusters cimport LANES, cluster_loops
from bnpreg._samplers.sampler cimport Stateful
from bnpreg._samplers.variates cimport truncated_normal

from bnpreg._samplers.sampler import aligned_zeros


def enlarged(array, length):
    """A copy with zeros added along the first axis."""
    array = np.asarray(array)
    larger = aligned_zeros((length, *array.shape[1:]), array.dtype)
    larger[:len(array)] = array
    return larger


@cython.final
cdef class Partition:
    """What the driver shows its factors."""


cdef class Factor(Stateful):
    """One factor of each cluster's probability."""

    def __init__(self, n_statistics, n_fields):
        self.loops = cluster_loops()
        self.n_statistics = n_statistics
        self.table.n_fields = n_fields
        self.statistics = np.zeros((1, n_statistics))
        self.terms = np.zeros((1, n_fields, LANES), np.float32)

    def reserve(self, n_slots):
        self.statistics = enlarged(self.statistics, n_slots)
        self.terms = enlarged(self.terms, n_slots // LANES)
        self.table.terms = &self.terms[0, 0, 0]

    def adopt(self, Stateful part):
        """Count a part's variables among this factor's own."""
        self.variables.update(part.variables)
        self.recorded.extend(part.recorded)

    def slot_fields(self):
        """The terms as [slot, field], for the clusters and then the candidate."""
        terms = np.asarray(self.terms)[:self.partition.n_blocks].transpose(0, 2, 1)
        return terms.reshape(-1, self.table.n_fields)[:self.partition.n_slots]

    def draw(self, rng):
        """What prediction needs, by name. The candidate is the last component."""
        return {name: self.variables[name].copy() for name in self.recorded}

    cdef void prepare(self) noexcept nogil:
        pass

    cdef void reset(self, Py_ssize_t k) noexcept nogil:
        memset(&self.statistics[k, 0], 0, self.n_statistics * sizeof(double))

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        pass

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        pass

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        return 0

    cdef void add_atom(self, Py_ssize_t k, AtomLoops* loops, float* log_f,
                       bitgen_t* rng) noexcept nogil:
        pass


cdef class Similarity(Factor):
    """How alike a cluster's observed covariates are."""

    def __init__(self, x, n_statistics, n_fields):
        Factor.__init__(self, n_statistics, n_fields)
        self.given, self.p = x, x.shape[1]

    cdef void observe(self, Py_ssize_t i, const float* changes) noexcept nogil:
        pass

    cdef void observe_cell(self, Py_ssize_t k, Py_ssize_t j, double by_mean,
                           double by_variance) noexcept nogil:
        pass

    cdef void adapt(self, Py_ssize_t index, Py_ssize_t n_warmup) noexcept nogil:
        pass


cdef class Expert(Factor):
    """The law of a cluster's responses."""

    def __init__(self, n_statistics, n_fields, n_parameters):
        Factor.__init__(self, n_statistics, n_fields)
        self.n_parameters = n_parameters
        self.parameters = np.zeros((1, n_parameters))

    def reserve(self, n_slots):
        Factor.reserve(self, n_slots)
        self.parameters = enlarged(self.parameters, n_slots)

    cdef void draw_prior(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        pass

    cdef bint confirm(self, Py_ssize_t i, Py_ssize_t old, Py_ssize_t new,
                      bitgen_t* rng) noexcept nogil:
        return True

    cdef void report_cells(self, Py_ssize_t i, const float* weights, float scale) noexcept nogil:
        pass

    cdef int update(self, bitgen_t* rng) except -1 nogil:
        return 0

    cdef void draw_response(self, Py_ssize_t i, double mean, double variance,
                            bitgen_t* rng) noexcept nogil:
        if self.lower[i] < self.upper[i]:
            self.partition.y[i] = truncated_normal(
                rng, mean, sqrt(variance), self.lower[i], self.upper[i]
            )
