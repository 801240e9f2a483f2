from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows


cdef class DirichletProcessGate(Block):
    cdef double[::1] weights, concentration
    cdef bint learns_concentration
    cdef double prior_shape, prior_rate

    # Given the partition, the weights of its clusters and of all other atoms together are
    # Dirichlet, with these parameters.
    cdef double cluster_shape(self, double count) noexcept nogil
    cdef double rest_shape(self, double n_clusters) noexcept nogil
    cdef double draw_concentration(self, bitgen_t* rng, Py_ssize_t n_clusters,
                                   Py_ssize_t n_rows) noexcept nogil
