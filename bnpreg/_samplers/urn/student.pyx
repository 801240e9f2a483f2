"""The auxiliary similarity of numeric columns whose variance is unknown."""

cimport cython
from libc.math cimport fmax, lgamma, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.atoms cimport AtomLoops
from bnpreg._samplers.loops.clusters cimport CENTRE, CURVATURE, EXPONENT, LANES, OFFSET
from bnpreg._samplers.urn.factors cimport Similarity, count_moments, slot_terms
from bnpreg._samplers.variates cimport gamma, normal

cdef enum:  # settings
    MEAN = 0
    KAPPA = 1
    DF = 2
    VARIANCE = 3
    COPIES = 4
    POWER = 5


cdef struct Posterior:
    double mean, kappa, df, scatter


@cython.final
cdef class StudentSimilarity(Similarity):
    """The marginal of x ~ N(ξ, v), ξ ~ N(mean, v / κ), v ~ InvGamma(df / 2, df · variance / 2).

    `settings` has a line for each column: mean, κ, df, variance, how many times each value is
    counted, and the power to which the marginal is raised.
    """

    cdef const double[:, ::1] settings

    def __init__(self, x, settings):
        Similarity.__init__(self, x, 3 * x.shape[1], 4 * x.shape[1])
        self.settings = settings

    def draw(self, rng):
        return {"student_terms": self.slot_fields().reshape(-1, self.p, 4).copy()}

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        count_moments(&self.given[i, 0], self.p, sign, &self.statistics[k, 0])

    cdef Posterior posterior(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        cdef const double* setting = &self.settings[j, 0]
        cdef const double* moments = &self.statistics[k, 3 * j]
        cdef double r = setting[COPIES]
        cdef Posterior law
        law.kappa, law.df = setting[KAPPA] + r * moments[0], setting[DF] + r * moments[0]
        law.mean = (setting[KAPPA] * setting[MEAN] + r * moments[1]) / law.kappa
        law.scatter = setting[DF] * setting[VARIANCE] + fmax(
            setting[KAPPA] * setting[MEAN] ** 2 + r * moments[2] - law.kappa * law.mean ** 2, 0
        )
        return law

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        cdef float* term = slot_terms(self.table, k)
        cdef Posterior law
        cdef double r, power
        cdef Py_ssize_t j
        for j in range(self.p):
            law, r, power = self.posterior(k, j), self.settings[j, COPIES], self.settings[j, POWER]
            term[CENTRE * LANES] = law.mean
            term[CURVATURE * LANES] = law.kappa * r / ((law.kappa + r) * law.scatter)
            term[EXPONENT * LANES] = power * (law.df + r) / 2
            term[OFFSET * LANES] = power * (
                lgamma((law.df + r) / 2) - lgamma(law.df / 2)
                + 0.5 * log(law.kappa / ((law.kappa + r) * law.scatter ** r))
            )
            term += 4 * LANES

    cdef void add_atom(self, Py_ssize_t k, AtomLoops* loops, float* log_f,
                       bitgen_t* rng) noexcept nogil:
        cdef Posterior law
        cdef double centre, variance
        cdef Py_ssize_t j
        for j in range(self.p):
            law = self.posterior(k, j)
            variance = law.scatter / 2 / fmax(gamma(rng, law.df / 2), 1e-100)
            centre = law.mean + sqrt(variance / law.kappa) * normal(rng)
            loops.add_normal(&self.columns[j, 0], self.partition.n_rows, centre, variance, log_f)

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        self.loops.add_students(
            &self.given[i, 0], self.p, self.table, self.partition.n_blocks, log_w
        )
        return 0
