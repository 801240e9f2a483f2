from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, BlockedSampler, Rows
from bnpreg._samplers.loops.sticks cimport StickLoops


cdef class FeatureGate(Block):
    cdef StickLoops* stick_loops
    cdef const double[:, ::1] features
    cdef int[::1] members, first_member  # the rows by component, and where each one's start

    # Recompute whatever was derived from the features of the first `width` rows.
    cdef void refresh(self, Py_ssize_t width) noexcept nogil
    cdef void list_members(self, Rows rows) noexcept nogil
    # Turn a tile of all blocks' log weights, which it may overwrite, into out[i] = log p(y | x).
    cdef void sum_out_labels(self, Rows rows, Py_ssize_t start, Py_ssize_t width, double* log_w,
                             double* out) noexcept nogil


cdef class CompletingSampler(BlockedSampler):
    cdef FeatureGate gate
    cdef double[:, ::1] table
    cdef const Py_ssize_t[::1] incomplete
    cdef const float[:, :, ::1] candidates
    cdef int[::1] chosen, proposed
    cdef object positions
    cdef double[::1] current_fit, proposed_fit

    cdef void place(self, Py_ssize_t i, Py_ssize_t candidate) noexcept nogil
    cdef void measure_fit(self, Py_ssize_t stop, double* out) noexcept nogil
    cdef void complete(self, bitgen_t* rng) noexcept nogil
