cimport cython
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.atoms cimport AtomLoops
from bnpreg._samplers.loops.clusters cimport LANES, ClusterLoops, Table
from bnpreg._samplers.sampler cimport Stateful


@cython.final
cdef class Partition:
    # A cluster lives in a slot. Slots emptied during a sweep stay as holes until it ends.
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t n_slots  # in use: clusters, holes and the candidate
    cdef Py_ssize_t n_blocks  # of LANES slots, that cover those
    cdef Py_ssize_t candidate  # the empty slot that stands for a new cluster
    cdef bint rebuilding  # whether rows are being counted in order, from scratch
    cdef int[::1] labels
    cdef int[::1] sizes
    cdef double[::1] y  # latent where the response is an interval


cdef class Factor(Stateful):
    cdef Partition partition
    cdef ClusterLoops* loops
    cdef readonly double[:, ::1] statistics  # [slot, statistic]
    cdef readonly float[:, :, ::1] terms  # [block, field, lane]: what `score` reads
    cdef Table table
    cdef Py_ssize_t n_statistics

    # Derive whatever depends on the shared variables alone, before statistics are rebuilt.
    cdef void prepare(self) noexcept nogil
    # Forget the slot's rows.
    cdef void reset(self, Py_ssize_t k) noexcept nogil
    # Add a row to the slot's statistics (sign 1) or take it out (sign -1). A row taken out
    # already has label -1, and `sizes` is always up to date.
    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil
    # Recompute the slot's terms from its statistics.
    cdef void refresh(self, Py_ssize_t k) noexcept nogil
    # Add to log_w[k] the log of this factor with the row in slot k over that without.
    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil
    # Only for a factor that is a marginal likelihood: draw what it integrates out, given the
    # slot's statistics, and add each row's log density under that to log_f[i].
    cdef void add_atom(self, Py_ssize_t k, AtomLoops* loops, float* log_f,
                       bitgen_t* rng) noexcept nogil


cdef class Similarity(Factor):
    cdef const double[:, ::1] given  # [row, column], NaN where missing
    cdef const double[:, ::1] columns  # the transpose, set by whoever calls `add_atom`
    cdef Py_ssize_t p  # the number of columns
    cdef bint adapts

    # Note how the response changed the row's probability of each slot.
    cdef void observe(self, Py_ssize_t i, const float* changes) noexcept nogil
    # Note the derivatives of its log density in the mean and variance of a missing cell.
    cdef void observe_cell(self, Py_ssize_t k, Py_ssize_t j, double by_mean,
                           double by_variance) noexcept nogil
    cdef void adapt(self, Py_ssize_t index, Py_ssize_t n_warmup) noexcept nogil


cdef class Expert(Factor):
    cdef readonly double[:, ::1] parameters  # [slot, parameter]: kept between sweeps
    cdef Py_ssize_t n_parameters
    cdef const double[::1] lower
    cdef const double[::1] upper

    cdef void draw_prior(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil
    # An expert whose scores are approximate decides here whether the row goes to slot `new`
    # or back to `old`, which is -1 for a row not yet placed.
    cdef bint confirm(self, Py_ssize_t i, Py_ssize_t old, Py_ssize_t new,
                      bitgen_t* rng) noexcept nogil
    # While the similarity adapts, tell it how the row's fit depends on the missing cells' laws.
    cdef void report_cells(self, Py_ssize_t i, const float* weights, float scale) noexcept nogil
    # Draw the occupied slots' parameters, the shared ones and the latent responses.
    cdef int update(self, bitgen_t* rng) except -1 nogil
    cdef void draw_response(self, Py_ssize_t i, double mean, double variance,
                            bitgen_t* rng) noexcept nogil


cdef inline float* slot_terms(Table table, Py_ssize_t k) noexcept nogil:
    """The slot's first field; the others follow LANES apart."""
    return table.terms + (<size_t>k // LANES) * table.n_fields * LANES + <size_t>k % LANES


cdef inline void count_moments(const double* x, Py_ssize_t p, double sign,
                               double* moments) noexcept nogil:
    """Add a row's observed cells to each column's count, sum and sum of squares."""
    cdef Py_ssize_t j
    for j in range(p):
        if x[j] == x[j]:
            moments[3 * j] += sign
            moments[3 * j + 1] += sign * x[j]
            moments[3 * j + 2] += sign * x[j] * x[j]
