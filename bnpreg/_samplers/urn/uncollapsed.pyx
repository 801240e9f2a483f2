"""Moves of all rows at once, for a PPMx that is a Dirichlet process mixture of (x, y)."""

import numpy as np

cimport cython
from libc.math cimport exp
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.atoms cimport GRAIN, AtomLoops, atom_loops
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.urn.driver cimport Jump, UrnSampler
from bnpreg._samplers.urn.factors cimport Factor, Similarity
from bnpreg._samplers.variates cimport exponential, gamma, normal, random_index, uniform

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:
    FEW_ATOMS = 16  # with more, a round costs more and gains less, so it is made less often
    MAX_ATOMS = 64
    TRANSFERS_PER_ATOM = 3

cdef double LIGHTEST = 0.02
cdef double HEAVIEST_EMPTY = 30  # the chance of a heavier one is below 1e-14 M
cdef double STEP = 3  # wide, so that an empty atom can take over much of a cluster


@cython.final
cdef class UncollapsedRounds(Jump):
    """Blocked Gibbs steps, which cost a tenth of moving rows one by one among few clusters.

    The cohesion M (n - 1)! is the integral of sⁿ M e⁻ˢ / s. So given the partition, a cluster
    has a Gamma(n) weight s, and empty atoms are a Poisson process of intensity M e⁻ˢ / s.
    A round draws the atoms heavier than LIGHTEST and their parameters, passes weight between
    them with the labels summed out, and draws the labels. No step changes which atoms are
    that heavy, so the round may be skipped if a cluster is lighter, or by their number.

    Every factor must implement `add_atom`.
    """

    cdef AtomLoops* loops
    cdef Py_ssize_t n_rounds, n_atoms, width
    cdef double weights[MAX_ATOMS]
    cdef float[:, ::1] densities  # [atom, row]
    cdef float[:, ::1] totals  # each row's mixture density, and room for a proposed one
    cdef int[::1] labels

    def __init__(self, similarities, n_rows, n_rounds):
        cdef Similarity similarity
        self.loops, self.n_rounds = atom_loops(), n_rounds
        self.width = -(-n_rows // GRAIN) * GRAIN
        self.densities = aligned_zeros((MAX_ATOMS, self.width), np.float32)
        self.totals = aligned_zeros((2, self.width), np.float32)
        self.labels = aligned_zeros((self.width,), np.int32)
        for similarity in similarities:
            similarity.columns = np.ascontiguousarray(similarity.given.T)

    cdef int run(self, UrnSampler urn, bitgen_t* rng) except -1 nogil:
        urn.count_sizes()
        for _ in range(self.n_rounds):
            if self.draw_weights(urn, rng) and uniform(rng) * self.n_atoms ** 2 < FEW_ATOMS ** 2:
                self.draw_atoms(urn, rng)
                self.pass_weights(rng)
                self.draw_labels(urn, rng)
        return 0

    cdef bint draw_weights(self, UrnSampler urn, bitgen_t* rng) noexcept nogil:
        """The clusters', then the empty atoms'. Returns whether a round can be made."""
        cdef Py_ssize_t k
        cdef double weight = LIGHTEST
        self.n_atoms = urn.partition.n_slots
        if self.n_atoms > MAX_ATOMS:
            return False
        for k in range(self.n_atoms):
            self.weights[k] = gamma(rng, urn.partition.sizes[k])
            if self.weights[k] < LIGHTEST:
                return False
        while True:  # thin a process of intensity M / s
            weight *= exp(exponential(rng) / urn.concentration[0])
            if weight > HEAVIEST_EMPTY:
                return True
            if exponential(rng) > weight:
                if self.n_atoms == MAX_ATOMS:
                    return False
                self.weights[self.n_atoms] = weight
                self.n_atoms += 1

    cdef int draw_atoms(self, UrnSampler urn, bitgen_t* rng) except -1 nogil:
        """Draw every atom's parameters, and fill `densities`."""
        cdef Py_ssize_t f, k
        urn.count_statistics(urn.n_factors)
        urn.expert.update(rng)
        for k in range(urn.partition.n_slots, self.n_atoms):
            urn.add_slot()
            for f in range(urn.n_factors):
                (<Factor>urn.factors[f]).reset(k)
        memset(&self.densities[0, 0], 0, self.n_atoms * self.width * sizeof(float))
        for k in range(self.n_atoms):
            for f in range(urn.n_factors):
                (<Factor>urn.factors[f]).add_atom(k, self.loops, &self.densities[k, 0], rng)
        self.loops.exponentiate(&self.densities[0, 0], self.n_atoms, self.width)
        return 0

    cdef void pass_weights(self, bitgen_t* rng) noexcept nogil:
        """Random walks in the log ratio of two weights, under which their prior is flat."""
        cdef float* totals = &self.totals[0, 0]
        cdef float* moved = &self.totals[1, 0]
        cdef Py_ssize_t k, other
        cdef double both, weight
        self.loops.mix(&self.densities[0, 0], self.weights, self.n_atoms, self.width, totals)
        for _ in range(TRANSFERS_PER_ATOM * (self.n_atoms - 1)):
            k = random_index(rng, self.n_atoms)
            other = (k + 1 + random_index(rng, self.n_atoms - 1)) % self.n_atoms
            both = self.weights[k] + self.weights[other]
            weight = both / (1 + self.weights[other] / self.weights[k] * exp(STEP * normal(rng)))
            if min(weight, both - weight) > LIGHTEST and accept(rng, self.loops.transfer(
                &self.densities[k, 0], &self.densities[other, 0], weight - self.weights[k],
                totals, self.width, moved,
            )):
                self.weights[k], self.weights[other] = weight, both - weight
                totals, moved = moved, totals

    cdef void draw_labels(self, UrnSampler urn, bitgen_t* rng) noexcept nogil:
        cdef const float* densities = &self.densities[0, 0]
        cdef float* targets = &self.totals[0, 0]
        cdef Py_ssize_t i
        self.loops.mix(densities, self.weights, self.n_atoms, self.width, targets)
        for i in range(urn.partition.n_rows):
            # Stopping short of the total keeps rounding from choosing an atom of density 0.
            targets[i] *= <float>(0.9999998 * uniform(rng))
        self.loops.invert(
            densities, self.weights, self.n_atoms, self.width, targets, &self.labels[0]
        )
        memcpy(&urn.partition.labels[0], &self.labels[0], urn.partition.n_rows * sizeof(int))
        urn.count_sizes()
        urn.close_holes()
