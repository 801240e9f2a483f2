from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.completions cimport FeatureGate


cdef class Sticks(FeatureGate):
    cdef Py_ssize_t last  # the component that takes what the sticks leave
    cdef int[::1] order  # the component at each position
    cdef unsigned char[::1] reached  # whether any row stops at or passes a component's stick
    cdef unsigned char[::1] live  # whether any stick may read a feature
    cdef double[:, ::1] table  # (component, row): likelihoods, then odds against later sticks
    cdef bint one_fraction  # whether all sticks have the same V
    # What `descend` met: each row's last 1 - V, and the sum of log(1 - V) over all sticks and rows.
    cdef double[::1] last_rest
    cdef double log_rests
    # These hold the rows being worked on, packed: `width` of them, counting padding.
    cdef Py_ssize_t width
    cdef int[::1] listed
    cdef double[:, ::1] gathered
    cdef double[::1] odds, index, v, rest, slope

    # Set v and rest to V_k and 1 - V_k at `width` rows, laid out like `features`.
    cdef void fractions(self, Py_ssize_t k, const double* features,
                        Py_ssize_t width) noexcept nogil
    # Update stick k, whose likelihood is ∏ (V odds + 1 - V) over the gathered rows.
    cdef void update_stick(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil
    # Given the labels, draw hyperparameters from the reached sticks, and then the other sticks.
    cdef void update_prior(self, Rows rows, bitgen_t* rng) noexcept nogil
    # Update parameters that all sticks share, whose likelihood is `log_marginal`.
    cdef void update_shared(self, Rows rows, bitgen_t* rng) noexcept nogil

    cdef void gather(self, const int* listed, Py_ssize_t count) noexcept nogil
    cdef double log_passing(self, Py_ssize_t k, Py_ssize_t stick) noexcept nogil
    cdef void reorder(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef void store(self, const double* log_f, Py_ssize_t start, Py_ssize_t width,
                    double* top) noexcept nogil
    cdef void mix(self, Py_ssize_t start, Py_ssize_t width, bint keep_odds) noexcept nogil
    cdef double log_marginal(self, Rows rows) noexcept nogil
    cdef void descend(self, Rows rows, bint hold_labels, bitgen_t* rng) noexcept nogil
