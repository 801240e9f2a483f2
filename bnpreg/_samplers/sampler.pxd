from numpy.random cimport bitgen_t


cdef class Stateful:
    cdef readonly dict variables  # name -> the live array
    cdef readonly list recorded  # the names that make up a draw


cdef class Sampler(Stateful):
    cdef int sweep(self, bitgen_t* rng, Py_ssize_t index, Py_ssize_t n_warmup) except -1 nogil
