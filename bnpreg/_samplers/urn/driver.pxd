cimport cython
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.clusters cimport ClusterLoops
from bnpreg._samplers.sampler cimport Sampler
from bnpreg._samplers.urn.factors cimport Expert, Partition, Similarity

cdef enum:
    MAX_FACTORS = 8
    MAX_JUMPS = 2


cdef class Jump:
    cdef int run(self, UrnSampler urn, bitgen_t* rng) except -1 nogil


@cython.final
cdef class UrnSampler(Sampler):
    cdef readonly list similarities
    cdef readonly Expert expert
    cdef tuple jumps
    cdef Partition partition
    cdef ClusterLoops* loops
    cdef void* factors[MAX_FACTORS]  # the similarities, then the expert
    cdef void* jump_pointers[MAX_JUMPS]
    cdef Py_ssize_t n_factors, n_jumps, n_holes
    cdef Similarity learner
    cdef bint uniform_cohesion, learns_concentration
    cdef double prior_shape, prior_rate
    cdef double[::1] concentration
    cdef int[::1] holes
    cdef float[::1] log_counts, log_cohesion, log_w, weights, changes

    cdef int reserve(self, Py_ssize_t n_slots) except -1
    cdef void prepare(self) noexcept nogil
    cdef int make_jumps(self, bitgen_t* rng) except -1 nogil
    cdef void count_sizes(self) noexcept nogil
    cdef void count_statistics(self, Py_ssize_t n_factors) noexcept nogil
    cdef int rebuild(self, bitgen_t* rng, Py_ssize_t n_factors) except -1 nogil
    cdef int add_slot(self) except -1 nogil
    cdef int open_candidate(self, bitgen_t* rng) except -1 nogil
    cdef void make_candidate(self, Py_ssize_t k) noexcept nogil
    cdef void renew_candidate(self, bitgen_t* rng) noexcept nogil
    cdef int move(self, Py_ssize_t i, bint adapting, bitgen_t* rng) except -1 nogil
    cdef void take_out(self, Py_ssize_t i, Py_ssize_t k) noexcept nogil
    cdef void recount(self, Py_ssize_t i, Py_ssize_t k, int sign) noexcept nogil
    cdef void close_holes(self) noexcept nogil
