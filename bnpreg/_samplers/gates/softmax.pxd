from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows
from bnpreg._samplers.experts.local cimport LocalExpert
from bnpreg._samplers.horseshoe cimport Horseshoe
from bnpreg._samplers.loops.batched cimport BatchedLoops
from bnpreg._samplers.loops.softmax cimport SoftmaxLoops


cdef class SoftmaxGate(Block):
    cdef Py_ssize_t d, K, n_steps
    cdef const float[:, ::1] features
    cdef LocalExpert expert
    cdef double[:, ::1] coef, position, momentum, gradient  # (feature, component)
    cdef double[:, :, ::1] information, factors  # (feature, feature, component)
    cdef double[::1] concentration, step_size
    cdef double concentration_shape, concentration_rate  # the shape is 0 if it is fixed
    cdef Horseshoe prior
    cdef float[:, :, ::1] likelihoods  # (tile, component, row)
    cdef float[:, ::1] narrow_coef, tile
    cdef float[:, :, ::1] partials
    cdef SoftmaxLoops* softmax
    cdef BatchedLoops* batched

    cdef void draw_labels(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void narrow(self, const double* coef) noexcept nogil
    cdef Py_ssize_t fill_logits(self, Rows rows, Py_ssize_t tile) noexcept nogil
    cdef void store_likelihoods(self, Rows rows) noexcept nogil
    cdef void measure_information(self, Rows rows) noexcept nogil
    cdef void factor_metric(self) noexcept nogil
    cdef double evaluate(self, Rows rows) noexcept nogil
    cdef double travel(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void draw_scales(self, bitgen_t* rng) noexcept nogil
    cdef void draw_concentration(self, bitgen_t* rng) noexcept nogil
