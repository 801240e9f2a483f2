"""Pitman-Yor weights."""

from libc.math cimport fmax
from numpy.random cimport bitgen_t

from bnpreg._samplers.gates.dirichlet_process cimport DirichletProcessGate
from bnpreg._samplers.variates cimport gamma, log_beta, uniform


cdef class PitmanYorGate(DirichletProcessGate):
    """The weights of PY(δ, M, G0), whose h-th stick is Beta(1 - δ, M + hδ).

    Given the partition, (w_1, ..., w_k, rest) ~ Dirichlet(n_1 - δ, ..., n_k - δ, M + kδ).
    """

    cdef double discount

    def __init__(self, n_components, concentration, prior, discount):
        super().__init__(n_components, concentration, prior)
        self.discount = discount

    cdef double cluster_shape(self, double count) noexcept nogil:
        return count - self.discount

    cdef double rest_shape(self, double n_clusters) noexcept nogil:
        return self.concentration[0] + n_clusters * self.discount

    cdef double draw_concentration(self, bitgen_t* rng, Py_ssize_t n_clusters,
                                   Py_ssize_t n_rows) noexcept nogil:
        # The likelihood is ∏_(h<k) (M + hδ) times a beta integral. Given its variable, and
        # which term of each factor was taken, M is gamma (Teh, 2006).
        cdef double log_v = 0, log_rest, shape = self.prior_shape
        cdef Py_ssize_t h
        if n_rows > 1:
            log_beta(rng, self.concentration[0] + 1, n_rows - 1, &log_v, &log_rest)
        for h in range(1, n_clusters):
            shape += uniform(rng) * self.rest_shape(h) < self.concentration[0]
        return fmax(gamma(rng, shape) / (self.prior_rate - log_v), 1e-12)
