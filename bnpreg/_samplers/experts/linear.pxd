from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.missing cimport Gaps
from bnpreg._samplers.scatter cimport Scatter


cdef class LinearExpert(Expert):
    cdef Py_ssize_t d
    cdef const double[:, ::1] features  # (d, padded rows); missing cells at their means
    cdef Gaps gaps
    cdef bint has_gaps

    cdef const double[::1] prior_mean, prior_mean_variance, prior_scale
    cdef double df, variance_shape, rate_shape, rate_rate, min_variance
    cdef bint learns_mean, learns_covariance, learns_rate, shared_variance

    cdef double[:, ::1] coef  # (components, d)
    cdef double[::1] variance, coef_mean, variance_rate
    cdef double[:, ::1] coef_root  # lower R with Rᵀ R = S⁻¹

    cdef Scatter scatter
    cdef double[:, ::1] precision, matrix  # S⁻¹, and scratch
    cdef double[::1] vector, other, spread
    cdef double[:, ::1] active_coef  # (d, active components)
    cdef double[:, :, ::1] by_pattern  # (active component, pattern): peak and curvature

    cdef void gather(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void update_coef(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void shift_together(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void start_at_mean_prior(self) noexcept nogil
    cdef void multiply_gram(self, Py_ssize_t k) noexcept nogil
    cdef double residual_squares(self, Py_ssize_t k) noexcept nogil
    cdef void update_variances(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef double draw_variance(self, bitgen_t* rng, double count, double squares) noexcept nogil
    cdef void update_base(self, Rows rows, bitgen_t* rng) noexcept nogil
    # Add any term beyond β_k · x to the means of rows start to stop.
    cdef void shift_means(self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t stop,
                          double* mean) noexcept nogil
    cdef void tabulate(self, Rows rows) noexcept nogil
    # Redraw component k's atom from the base measure.
    cdef void draw_from_base(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil
    # Exchange two atoms, for moves that exchange their labels.
    cdef void swap(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil
