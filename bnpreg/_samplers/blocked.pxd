from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.tiles cimport TileLoops
from bnpreg._samplers.sampler cimport Sampler, Stateful


cdef class Rows(Stateful):
    cdef readonly Py_ssize_t n_rows, n_padded, n_components
    cdef int[::1] labels
    cdef double[::1] y  # latent where lower < upper; zero in the padding
    cdef const double[::1] lower, upper
    cdef double[::1] counts  # rows in each component
    # Components that rows may join in this sweep: all, unless a gate narrows the list.
    cdef int[::1] active
    cdef Py_ssize_t n_active
    cdef Py_ssize_t sweep, n_warmup  # blocks may adapt while sweep < n_warmup

    cdef void count(self) noexcept nogil


cdef class Block(Stateful):
    cdef TileLoops* loops

    # Draw this block's parameters given everything else.
    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil
    # Add this factor's log-density of row start + i in component rows.active[a] to
    # log_w[a * TILE + i], for i < width. Padding rows may get any finite value.
    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil


cdef class Expert(Block):
    # The normal law of y in one row, under its current label.
    cdef void moments(self, Rows rows, Py_ssize_t row, double* mean, double* sd) noexcept nogil
    # Redraw whatever is latent in rows start to stop, given their labels.
    cdef void impute(self, Rows rows, Py_ssize_t start, Py_ssize_t stop,
                     bitgen_t* rng) noexcept nogil


cdef class BlockedSampler(Sampler):
    cdef readonly Rows rows
    cdef readonly tuple blocks
    cdef Expert expert
    cdef void* borrowed[8]  # the blocks again, reachable without the GIL
    cdef Py_ssize_t n_blocks
    cdef object start
    cdef double[:, ::1] log_w

    cdef void score(self, Py_ssize_t start, Py_ssize_t width) noexcept nogil
    cdef void allocate(self, bitgen_t* rng) noexcept nogil
