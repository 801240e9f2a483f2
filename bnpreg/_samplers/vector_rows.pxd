from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows


cdef class VectorRows(Rows):
    cdef readonly Py_ssize_t n_responses
    cdef double[:, ::1] responses  # (rows, responses), in place of `y`
    cdef const double[:, ::1] lowest, highest
    cdef const unsigned char[::1] has_latent

    # The interval of one response, given the row's others.
    cdef void interval(self, Py_ssize_t row, Py_ssize_t j, double* lower,
                       double* upper) noexcept nogil
    # Redraw a row's latent responses one at a time. They end a normal vector of length d with
    # this full precision matrix; `error` is that vector less its mean, and is kept up to date.
    cdef void redraw(self, bitgen_t* rng, Py_ssize_t row, const double* precision, double* error,
                     Py_ssize_t d) noexcept nogil
