"""Normalised sums of a common and a group's own generalised gamma measure."""

import numpy as np

from libc.math cimport exp, expm1, fabs, log, log1p
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.discrete cimport normalize
from bnpreg._samplers.gates.grouped cimport GroupGate, Positive
from bnpreg._samplers.variates cimport bit_generator, log_gamma, uniform

cdef enum:
    NEW_GROUPS = 32  # simulated in each draw, for a new group's expected weights


cdef struct Jump:
    # A jump is Gamma(1 - σ, rate r), where r has density ∝ r^(σ - 1) between 1 and a limit.
    # Tilting by exp(-u s) moves that range to start at 1 + u.
    double discount
    double log_intensity  # log(M / K)
    double log_low, log_ratio  # the range's lower end, and its upper end over that


cdef class NormalizedMeasureGate(GroupGate):
    """G_j ∝ μ_0 + μ_j (Lijoi, Nipoti and Prünster, 2014), for measures of Lévy intensity

        M s^(-1 - σ) exp(-s) / Γ(1 - σ)

    In `prior`, σ is `discount`, and M is `concentration` for μ_0 and `group_concentration`
    for μ_j. A measure is approximated by K independent jumps whose density is that intensity
    over K, damped near zero (Lee, James and Choi, 2016). Given u_j ~ Gamma(n_j, μ_0 + μ_j),
    a jump holding n rows has its density tilted by s^n exp(-u s), which can be both
    integrated and sampled exactly. One unit more than there are groups stands for a new one.
    """

    cdef Positive shared_mass, own_mass, scale
    cdef double discount, scale_value
    cdef double[::1] log_total  # of μ_0 + μ_j
    cdef double[::1] log_u
    cdef double[::1] log_common  # the jumps of μ_0
    cdef double log_u_sum

    def __init__(self, groups, shares, n_shared, n_own, prior):
        super().__init__(groups, shares, len(shares) + 1, n_shared, n_own)
        self.shared_mass = self.declare("concentration", prior)
        self.own_mass = self.declare("group_concentration", prior)
        self.discount = prior["discount"]
        self.log_total = self.variable("log_total_mass", np.zeros(self.n_units))
        self.log_u = np.zeros(self.n_units)
        self.log_common = np.zeros(n_shared)
        # A factor on every u_j: they and the jumps could otherwise rescale only in tiny steps.
        self.scale = Positive(&self.scale_value, True, 0, 0)

    def new_weights(self, rng):
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Jump jump = tilted(self.own_mass.value[0], self.n_own, self.discount, -1e300)
        cdef double[::1] jumps = np.empty(self.n_own)
        cdef Py_ssize_t c, _group
        cdef double log_own, epsilon = 0
        common = np.array(self.log_common)
        cdef double[::1] log_common = common
        cdef double log_shared = normalize(&log_common[0], self.n_shared)
        for _group in range(NEW_GROUPS):
            for c in range(self.n_own):
                jumps[c] = draw_log_jump(stream, &jump, 0)
            log_own = normalize(&jumps[0], self.n_own)
            epsilon += exp(-softplus(log_own - log_shared)) / NEW_GROUPS
        return np.r_[epsilon * np.exp(common), np.full(self.n_own, (1 - epsilon) / self.n_own)]

    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j, c
        cdef Jump jump
        self.log_u_sum = -1e300
        for j in range(self.n_units):
            self.log_u[j] = -1e300
            if self.sizes[j]:
                self.log_u[j] = log_gamma(rng, self.sizes[j]) - self.log_total[j]
                self.log_u_sum = self.log_u[j] + softplus(self.log_u_sum - self.log_u[j])
        self.scale_value, self.scale.shape = 1, rows.n_rows
        self.resample(&self.scale, rng)
        self.resample(&self.shared_mass, rng)
        self.resample(&self.own_mass, rng)

        jump = self.shared_jump()
        for c in range(self.n_shared):
            self.log_common[c] = draw_log_jump(rng, &jump, self.pooled[c])
        for j in range(self.n_units):
            jump = self.own_jump(j)
            for c in range(self.n_shared):
                self.log_weights[j, c] = self.log_common[c]
            for c in range(self.n_shared, self.n_local):
                self.log_weights[j, c] = draw_log_jump(rng, &jump, self.counts[j, c])
            self.log_total[j] = normalize(&self.log_weights[j, 0], self.n_local)

    cdef Jump shared_jump(self) noexcept nogil:
        return tilted(self.shared_mass.value[0], self.n_shared, self.discount,
                      self.log_u_sum + log(self.scale_value))

    cdef Jump own_jump(self, Py_ssize_t j) noexcept nogil:
        return tilted(self.own_mass.value[0], self.n_own, self.discount,
                      self.log_u[j] + log(self.scale_value))

    cdef double log_marginal(self, Positive* parameter) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        if parameter != &self.own_mass:
            total += log_moments(self.shared_jump(), &self.pooled[0], self.n_shared)
        if parameter != &self.shared_mass:
            for j in range(self.n_groups):
                total += log_moments(self.own_jump(j), &self.counts[j, self.n_shared], self.n_own)
        return total


cdef inline double softplus(double x) noexcept nogil:
    return max(x, 0) + log1p(exp(-fabs(x)))


cdef Jump tilted(double mass, Py_ssize_t size, double discount, double log_u) noexcept nogil:
    # The limit makes ∫ r^(σ - 1) dr equal to K / M.
    cdef double log_limit = log1p(discount * size / mass) / discount if discount else size / mass
    cdef double log_width = log_limit + log(-expm1(-log_limit))
    cdef double log_low = softplus(log_u)
    return Jump(discount, log(mass / size), log_low, softplus(log_width - log_low))


cdef double log_moments(Jump jump, const double* counts, Py_ssize_t size) noexcept nogil:
    """Σ log E[s^n exp(-u s)] over jumps holding `counts` rows, without its gamma functions."""
    cdef Py_ssize_t k, n_empty = 0
    cdef double total = size * jump.log_intensity
    for k in range(size):
        if counts[k]:
            total += log_integral(&jump, jump.discount - counts[k])
        else:
            n_empty += 1
    return total + n_empty * log_integral(&jump, jump.discount)


cdef inline double log_integral(Jump* jump, double power) noexcept nogil:
    """log ∫ r^(power - 1) dr over the tilted range."""
    if power == 0:
        return log(jump.log_ratio)
    return power * jump.log_low + log(expm1(power * jump.log_ratio) / power)


cdef double draw_log_jump(bitgen_t* rng, Jump* jump, double count) noexcept nogil:
    cdef double power = jump.discount - count, level = uniform(rng)
    cdef double excess = level * jump.log_ratio
    if power:
        excess = log1p(level * expm1(power * jump.log_ratio)) / power
    return log_gamma(rng, 1 - power) - jump.log_low - excess
