"""The auxiliary similarity of numeric columns whose variance is unknown."""

cimport cython
from libc.math cimport fmax, lgamma, log

from bnpreg._samplers.loops.clusters cimport CENTRE, CURVATURE, EXPONENT, LANES, OFFSET
from bnpreg._samplers.urn.driver cimport Similarity, count_moments, slot_terms

cdef enum:  # settings
    MEAN = 0
    KAPPA = 1
    DF = 2
    VARIANCE = 3
    COPIES = 4
    POWER = 5


@cython.final
cdef class StudentSimilarity(Similarity):
    """The marginal of x ~ N(ξ, v), ξ ~ N(mean, v / κ), v ~ InvGamma(df / 2, df · variance / 2).

    `settings` has a line for each column: mean, κ, df, variance, how many times each value is
    counted, and the power to which the marginal is raised.
    """

    cdef const double[:, ::1] x
    cdef const double[:, ::1] settings

    def __init__(self, x, settings):
        Similarity.__init__(self, 3 * x.shape[1], 4 * x.shape[1])
        self.x, self.settings = x, settings

    def draw(self, rng):
        return {"student_terms": self.slot_fields().reshape(-1, self.x.shape[1], 4).copy()}

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        count_moments(&self.x[i, 0], self.x.shape[1], sign, &self.statistics[k, 0])

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        cdef float* term = slot_terms(self.table, k)
        cdef const double* setting
        cdef const double* moments
        cdef double r, kappa, df, mean, scatter
        cdef Py_ssize_t j
        for j in range(self.x.shape[1]):
            setting, moments = &self.settings[j, 0], &self.statistics[k, 3 * j]
            r = setting[COPIES]
            kappa, df = setting[KAPPA] + r * moments[0], setting[DF] + r * moments[0]
            mean = (setting[KAPPA] * setting[MEAN] + r * moments[1]) / kappa
            scatter = setting[DF] * setting[VARIANCE] + fmax(
                setting[KAPPA] * setting[MEAN] ** 2 + r * moments[2] - kappa * mean * mean, 0
            )
            term[CENTRE * LANES] = mean
            term[CURVATURE * LANES] = kappa * r / ((kappa + r) * scatter)
            term[EXPONENT * LANES] = setting[POWER] * (df + r) / 2
            term[OFFSET * LANES] = setting[POWER] * (
                lgamma((df + r) / 2) - lgamma(df / 2)
                + 0.5 * log(kappa / ((kappa + r) * scatter ** r))
            )
            term += 4 * LANES

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        self.loops.add_students(
            &self.x[i, 0], self.x.shape[1], self.table, self.partition.n_blocks, log_w
        )
        return 0
