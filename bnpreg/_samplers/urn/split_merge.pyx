"""Moves that split or merge whole clusters of a PPMx."""

import numpy as np

cimport cython
from libc.math cimport log
from libc.string cimport memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.clusters cimport LANES
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.urn.constant cimport VARIANCE, ConstantExpert
from bnpreg._samplers.urn.driver cimport Jump, UrnSampler
from bnpreg._samplers.urn.factors cimport Factor
from bnpreg._samplers.variates cimport random_index, uniform

cdef enum:  # slots borrowed from the factors, whose statistics are rebuilt after every jump
    FIRST = 0
    SECOND = 1
    MERGED = 2

cdef enum:
    N_PARTNERS = 4  # the second row is the most similar of this many


@cython.final
cdef class SplitMerge(Jump):
    """Sequentially allocated merge-split (Dahl and Newcomb, 2022).

    Two rows are picked. If they share a cluster, its other rows are dealt between them one by
    one; otherwise their clusters are merged. Variances are proposed afterwards, from nearly
    their posterior. The similarities must be functions of statistics, not of labels.
    """

    cdef Py_ssize_t n_attempts
    cdef int[::1] rows
    cdef unsigned char[::1] sides

    def __init__(self, n_rows, n_attempts):
        self.n_attempts = n_attempts if n_rows > 1 else 0
        self.rows, self.sides = np.zeros(n_rows, np.int32), np.zeros(n_rows, np.uint8)

    cdef int run(self, UrnSampler urn, bitgen_t* rng) except -1 nogil:
        for _ in range(self.n_attempts):
            self.attempt(urn, <ConstantExpert>urn.expert, rng)
        return 0

    cdef int attempt(self, UrnSampler urn, ConstantExpert expert, bitgen_t* rng) except -1 nogil:
        cdef int* labels = &urn.partition.labels[0]
        cdef Py_ssize_t m, slot, n_rows, new = urn.partition.n_slots
        cdef double variances[3]
        urn.partition.n_blocks = 1
        self.pick_pair(urn, rng)
        cdef int first = labels[self.rows[0]], second = labels[self.rows[1]]
        cdef bint splitting = first == second
        n_rows = self.list_rows(urn, first, second, rng)
        cdef double log_odds = self.deal(urn, expert, n_rows, splitting, rng)  # of the split
        variances[FIRST] = variances[MERGED] = expert.parameters[first, VARIANCE]
        variances[SECOND] = expert.parameters[second, VARIANCE]
        for slot in range(3):
            if splitting != (slot == MERGED):
                variances[slot] = expert.propose_variance(slot, rng)
            log_odds += (-1 if slot == MERGED else 1) * expert.log_evidence(slot, variances[slot])
        if not accept(rng, log_odds if splitting else -log_odds):
            return 0

        for m in range(n_rows):
            labels[self.rows[m]] = new if splitting and self.sides[m] == SECOND else first
        expert.parameters[first, VARIANCE] = variances[FIRST if splitting else MERGED]
        if splitting:
            urn.add_slot()
            expert.parameters[new, VARIANCE] = variances[SECOND]
        else:  # the last cluster takes the freed number
            urn.partition.n_slots = new - 1
            expert.parameters[second, VARIANCE] = expert.parameters[new - 1, VARIANCE]
            for m in range(urn.partition.n_rows):
                labels[m] = second if labels[m] == new - 1 else labels[m]
        return 0

    cdef int pick_pair(self, UrnSampler urn, bitgen_t* rng) except -1 nogil:
        """Choose two rows without looking at the partition."""
        cdef Py_ssize_t n = urn.partition.n_rows, attempt, other
        cdef float log_w[LANES]
        cdef float best = 0
        self.rows[0] = random_index(rng, n)
        self.clear(urn)
        self.add(urn, self.rows[0], FIRST)
        for attempt in range(N_PARTNERS):
            other = (self.rows[0] + 1 + random_index(rng, n - 1)) % n
            self.score(urn, other, log_w)
            if attempt == 0 or log_w[FIRST] - log_w[SECOND] > best:
                self.rows[1], best = other, log_w[FIRST] - log_w[SECOND]
        return 0

    cdef Py_ssize_t list_rows(self, UrnSampler urn, int first, int second,
                              bitgen_t* rng) noexcept nogil:
        """Put the other rows of the pair's clusters after the pair, in random order."""
        cdef Py_ssize_t i, place, n_rows = 2
        cdef int label
        for i in range(urn.partition.n_rows):
            label = urn.partition.labels[i]
            if (label == first or label == second) and i != self.rows[0] and i != self.rows[1]:
                place = 2 + random_index(rng, n_rows - 1)
                self.rows[n_rows] = self.rows[place]
                self.rows[place] = i
                n_rows += 1
        return n_rows

    cdef double deal(self, UrnSampler urn, ConstantExpert expert, Py_ssize_t n_rows,
                     bint splitting, bitgen_t* rng) except? -1 nogil:
        """Fill the three slots. Returns the split's log prior odds over its proposal chance."""
        cdef float log_w[LANES]
        cdef Py_ssize_t m, i, side
        cdef double log_odds = 0, chance = 1, odds, spread = 0, mean = 0, gap
        for m in range(n_rows):
            gap = urn.partition.y[self.rows[m]] - mean
            mean += gap / (m + 1)
            spread += gap * gap * m / (m + 1)
        spread = spread / n_rows + 1e-300
        self.clear(urn)
        for m in range(n_rows):
            i, side = self.rows[m], m
            self.score(urn, i, log_w)
            if m >= 2:
                odds = expert.rough_odds(
                    i, SECOND, FIRST, spread, <double>log_w[SECOND] - log_w[FIRST]
                )
                if splitting:
                    side = uniform(rng) * (1 + odds) > 1
                else:
                    side = urn.partition.labels[i] != urn.partition.labels[self.rows[0]]
                chance *= (odds if side else 1) / (1 + odds)
                if chance < 1e-100:
                    log_odds, chance = log_odds - log(chance), 1
            log_odds += <double>log_w[side] - log_w[MERGED]
            self.sides[m] = side
            self.add(urn, i, side)
            self.add(urn, i, MERGED)
        return log_odds - log(chance)

    cdef void clear(self, UrnSampler urn) noexcept nogil:
        cdef Py_ssize_t f, slot
        for slot in range(3):
            urn.partition.sizes[slot] = 0
            urn.log_cohesion[slot] = log(urn.concentration[0])
            urn.expert.reset(slot)
            for f in range(urn.n_factors - 1):
                (<Factor>urn.factors[f]).reset(slot)
                (<Factor>urn.factors[f]).refresh(slot)

    cdef void add(self, UrnSampler urn, Py_ssize_t i, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t f
        urn.partition.sizes[slot] += 1
        urn.log_cohesion[slot] = urn.log_counts[urn.partition.sizes[slot]]
        urn.expert.count(i, slot, 1)
        for f in range(urn.n_factors - 1):
            (<Factor>urn.factors[f]).count(i, slot, 1)
            (<Factor>urn.factors[f]).refresh(slot)

    cdef int score(self, UrnSampler urn, Py_ssize_t i, float* log_w) except -1 nogil:
        """Cohesion and similarities alone."""
        cdef Py_ssize_t f, slot
        memset(log_w, 0, LANES * sizeof(float))
        for f in range(urn.n_factors - 1):
            (<Factor>urn.factors[f]).score(i, log_w)
        for slot in range(3):
            log_w[slot] += urn.log_cohesion[slot]
        return 0
