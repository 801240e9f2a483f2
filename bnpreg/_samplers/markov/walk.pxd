from numpy.random cimport bitgen_t


cdef class Walk:
    cdef readonly double theta
    cdef readonly Py_ssize_t n_bins
    # Q by rows, then one more row, numbered n_bins, that holds the law of the first label.
    cdef const int[::1] starts, targets
    cdef const double[::1] chances, cumulative

    cdef double chance(self, int x, int y) noexcept nogil
    cdef int step(self, bitgen_t* rng, int x) noexcept nogil
