from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.horseshoe cimport Horseshoe
from bnpreg._samplers.loops.batched cimport BatchedLoops
from bnpreg._samplers.loops.softmax cimport SoftmaxLoops
from bnpreg._samplers.scatter cimport Scatter


cdef class LocalExpert(Expert):
    # Other blocks may change these two, and must then keep the next two up to date.
    cdef double[::1] offset
    cdef float[::1] precision
    cdef double[::1] residual  # y minus its mean under the current label
    cdef double[::1] weight  # one over its variance

    cdef Py_ssize_t d, K
    cdef const float[:, ::1] features
    cdef double[:, ::1] coef, centres, deviations, scores, work  # (component, feature)
    cdef double[::1] shared, level_weights, variances, variance_shape, variance_rate
    cdef double prior_shape, prior_rate  # of the variance's shape
    cdef Horseshoe shared_prior, deviation_prior
    cdef Scatter scatter
    cdef double[:, :, ::1] factors
    cdef double[:, ::1] shifts, pooled, matrix
    cdef float[:, ::1] narrow_coef
    cdef SoftmaxLoops* softmax
    cdef BatchedLoops* batched

    cdef void likelihoods(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                          float* tile) noexcept nogil
    cdef double mean(self, Py_ssize_t row, Py_ssize_t k) noexcept nogil
    cdef void summarize(self, Rows rows) noexcept nogil
    cdef void draw_components(self, bitgen_t* rng) noexcept nogil
    cdef void draw_shared_given_components(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void draw_shared_given_deviations(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void draw_deviation_scales(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void assemble(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void draw_variances(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void draw_variance_prior(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void move_scores(self, Py_ssize_t k, Py_ssize_t j, double step) noexcept nogil
