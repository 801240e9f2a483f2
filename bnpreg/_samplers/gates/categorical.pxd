cimport cython

from bnpreg._samplers.blocked cimport Block, Rows


@cython.final
cdef class CategoricalGate(Block):
    cdef Py_ssize_t n_columns, n_slots
    cdef const int[:, ::1] slots  # (rows, columns); see `level_slots`
    cdef const Py_ssize_t[::1] first_slot  # of each column, then n_slots
    cdef double prior
    cdef double[:, ::1] counts, log_probability  # (components, n_slots + 1)

    cdef void gather(self, Rows rows) noexcept nogil
    # The log probability of the levels in one cluster, with their probabilities integrated out.
    cdef double log_marginal(self, const double* counts) noexcept nogil
