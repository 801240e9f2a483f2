cimport cython
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.loops.multinormal cimport MultinormalLoops
from bnpreg._samplers.scatter cimport Scatter
from bnpreg._samplers.vector_rows cimport VectorRows


@cython.final
cdef class JointNormalExpert(Expert):
    cdef Py_ssize_t p, d  # covariates, and covariates with responses
    cdef const double[:, ::1] X
    cdef const Py_ssize_t[::1] first_cell  # where each row's missing cells start in `cells`
    cdef bint has_gaps

    cdef const double[::1] location_shift, nugget
    cdef const double[:, ::1] location_precision, scale_inverse
    cdef double df, scale_df, shrinkage_shape, shrinkage_rate
    cdef bint learns_location, learns_shrinkage, learns_scale

    cdef double[::1] cells, location, shrinkage
    cdef double[:, ::1] scale, mean
    cdef double[:, :, ::1] root  # for each component, the lower R with Rᵀ R = Σ⁻¹

    cdef Scatter scatter  # of (v - location, 1)
    cdef bint gathered  # whether `scatter` is already that of the current labels
    cdef double[:, :, ::1] precision
    cdef double[:, ::1] offset, matrix, other, columns, scores
    cdef double[::1] peak, vector, error, z, work
    cdef double[:, :, ::1] lane_mean
    cdef double[:, :, :, ::1] lane_precision
    cdef int[::1] order
    cdef MultinormalLoops* normal_loops

    # Set v to the row's covariates and responses as now imputed, less `origin`.
    cdef void read(self, VectorRows rows, Py_ssize_t row, const double* origin,
                   double* v) noexcept nogil
    cdef void gather(self, VectorRows rows) noexcept nogil
    # Set `matrix` to the posterior scale of component k pooled with `second`, unless that is -1.
    cdef void posterior_scale(self, Py_ssize_t k, Py_ssize_t second) noexcept nogil
    cdef void draw_atom(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil
    cdef void update_base(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void lay_out(self, Rows rows) noexcept nogil
    cdef void score_incomplete(self, VectorRows rows, Py_ssize_t row,
                               Py_ssize_t position) noexcept nogil
