cimport cython

from bnpreg._samplers.loops.tiles cimport TileLoops


@cython.final
cdef class Scatter:
    cdef readonly double[:, :, ::1] sums  # (component, a, b), valid where b <= a
    cdef double[:, :, ::1] pending  # vectors waiting for a vectorised pass
    cdef int[::1] n_pending
    cdef unsigned char[::1] touched
    cdef TileLoops* loops

    cdef void clear(self) noexcept nogil
    cdef double* next_vector(self, Py_ssize_t k) noexcept nogil
    cdef void flush(self, Py_ssize_t k) noexcept nogil
    cdef void finish(self) noexcept nogil
