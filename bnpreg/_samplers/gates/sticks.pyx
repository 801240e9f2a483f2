"""Stick-breaking with fractions that depend on x, whatever their form."""

import numpy as np

from libc.math cimport log
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.completions cimport CompletingSampler, FeatureGate
from bnpreg._samplers.loops.tiles cimport GRAIN, TILE
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport uniform

from bnpreg._samplers.sampler import aligned_zeros


cdef class Sticks(FeatureGate):
    """w_h(x) = V_h(x) ∏_{l<h} (1 - V_l(x)), where the last component has V = 1.

    A subclass supplies V and its prior, which must treat all sticks alike; see sticks.pxd.

    Sticks are updated in order, each knowing only which rows reach it. With the rest of their
    labels summed out, a row's likelihood is V f + (1 - V) B, where f is its density in this
    component and B in the mixture of the later ones. The rows then stop or pass. So a boundary
    between components can move past rows, which it could not given their labels.
    """

    def __init__(self, Rows rows, features):
        super().__init__(rows, features)
        self.last = rows.n_components - 1
        self.order = self.variable(
            "stick_order", np.arange(rows.n_components), record=True, dtype=np.intc
        )
        self.reached = np.zeros(rows.n_components, np.uint8)
        self.live = np.ones(len(features), np.uint8)
        self.gathered = aligned_zeros(features.shape)
        self.table = aligned_zeros((rows.n_components, features.shape[1]))
        self.listed = np.zeros(rows.n_rows, np.intc)
        buffers = aligned_zeros((6, features.shape[1]))
        self.odds, self.index, self.v, self.rest, self.slope, self.last_rest = buffers

    cdef void fractions(self, Py_ssize_t k, const double* features,
                        Py_ssize_t width) noexcept nogil:
        pass

    cdef void update_stick(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        pass

    cdef void update_prior(self, Rows rows, bitgen_t* rng) noexcept nogil:
        pass

    cdef void update_shared(self, Rows rows, bitgen_t* rng) noexcept nogil:
        pass

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t h
        cdef bint reached = rows.counts[self.last] > 0
        self.refresh(rows.n_padded)
        if not holds_labels(rows):
            self.reorder(rows, rng)
        for h in range(self.last - 1, -1, -1):
            reached = reached or rows.counts[self.order[h]] > 0
            self.reached[self.order[h]] = reached
        self.update_prior(rows, rng)
        self.refresh(rows.n_padded)
        return 0

    cdef void gather(self, const int* listed, Py_ssize_t count) noexcept nogil:
        """Pack the features of some rows. Padding gets even odds, which say nothing."""
        cdef Py_ssize_t i, j
        cdef const double* source
        cdef double* target
        self.width = (count + GRAIN - 1) // GRAIN * GRAIN
        for j in range(self.features.shape[0]):
            if not self.live[j]:
                continue
            source, target = &self.features[j, 0], &self.gathered[j, 0]
            for i in range(count):
                target[i] = source[listed[i]]
            for i in range(count, self.width):
                target[i] = 0
        for i in range(count, self.width):
            self.odds[i] = 1

    cdef double log_passing(self, Py_ssize_t k, Py_ssize_t stick) noexcept nogil:
        """The log probability that all rows of component k pass another's stick."""
        cdef Py_ssize_t count = self.first_member[k + 1] - self.first_member[k]
        if count == 0:
            return 0
        self.gather(&self.members[self.first_member[k]], count)
        self.fractions(stick, &self.gathered[0, 0], self.width)
        return self.stick_loops.log_product(&self.rest[0], count)

    cdef void reorder(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Offer each pair of neighbours to change places, with their sticks, atoms and rows."""
        cdef Py_ssize_t h, front, back
        self.list_members(rows)
        for h in range(self.last - 2, -1, -1):
            front, back = self.order[h], self.order[h + 1]
            if accept(rng, self.log_passing(front, back) - self.log_passing(back, front)):
                self.order[h], self.order[h + 1] = back, front

    cdef void store(self, const double* log_f, Py_ssize_t start, Py_ssize_t width,
                    double* top) noexcept nogil:
        """Put a tile's likelihoods in `table`, divided by each row's largest, which is exp(top)."""
        self.stick_loops.exponentiate(
            log_f, self.last + 1, width, top, &self.table[0, start], self.table.shape[1]
        )

    cdef void mix(self, Py_ssize_t start, Py_ssize_t width, bint keep_odds) noexcept nogil:
        """Fold a tile of likelihoods, last stick first, into the mixture's, left in `odds`."""
        cdef Py_ssize_t h, k
        memcpy(&self.odds[0], &self.table[self.last, start], width * sizeof(double))
        for h in range(self.last - 1, -1, -1):
            k = self.order[h]
            if h == self.last - 1 or not self.one_fraction:
                self.fractions(k, &self.features[0, start], width)
            self.stick_loops.fold(
                &self.v[0], &self.rest[0], &self.table[k, start], width, &self.odds[0],
                &self.table[k, start] if keep_odds else &self.slope[0],
            )

    cdef void sum_out_labels(self, Rows rows, Py_ssize_t start, Py_ssize_t width, double* log_w,
                             double* out) noexcept nogil:
        cdef Py_ssize_t i
        self.store(log_w, start, width, out)
        self.mix(start, width, False)
        self.stick_loops.logs(&self.odds[0], width, &self.odds[0])
        for i in range(width):
            out[i] += self.odds[i]

    cdef double log_marginal(self, Rows rows) noexcept nogil:
        """The log likelihood with all labels summed out, up to a constant."""
        cdef Py_ssize_t tile, start
        cdef double total = 0
        for tile in range((rows.n_rows + TILE - 1) // TILE):
            start = tile * TILE
            self.mix(start, min(TILE, rows.n_padded - start), False)
            total += self.stick_loops.log_product(&self.odds[0], min(TILE, rows.n_rows - start))
        return total

    cdef void descend(self, Rows rows, bint hold_labels, bitgen_t* rng) noexcept nogil:
        """Update each stick that rows reach, and decide which of them stop there."""
        cdef Py_ssize_t h, i, k, row, passed, count = rows.n_rows
        cdef double stop
        cdef bint stops
        for i in range(count):
            self.listed[i] = i
        self.log_rests = 0
        for h in range(self.last):
            k = self.order[h]
            self.gather(&self.listed[0], count)
            for i in range(count):
                row = self.listed[i]
                if hold_labels:
                    self.odds[i] = 1e3 if rows.labels[row] == k else 1e-3
                else:
                    self.odds[i] = self.table[k, row]
            self.update_stick(k, rng)
            self.fractions(k, &self.gathered[0, 0], self.width)
            self.log_rests += self.stick_loops.log_product(&self.rest[0], count)
            passed = 0
            for i in range(count):
                row = self.listed[i]
                if hold_labels:
                    stops = rows.labels[row] == k
                else:
                    stop = self.v[i] * self.odds[i]
                    stops = uniform(rng) * (stop + self.rest[i]) < stop
                    rows.labels[row] = k if stops else self.last
                self.listed[passed], self.last_rest[row] = row, self.rest[i]
                passed += not stops
            count = passed
            if count == 0:
                break


cdef inline bint holds_labels(Rows rows) noexcept nogil:
    """Whether the sticks are still being fitted to the first labels, which would else scatter."""
    return rows.sweep < rows.n_warmup // 20


cdef class StickSampler(CompletingSampler):
    """The blocked sampler for a `Sticks` gate, which draws the labels as it updates its sticks."""

    cdef void favour_large(self, Py_ssize_t width) noexcept nogil:
        """Tilt the likelihoods early in warm-up, so that a component absorbs its duplicates.

        Left alone, their shares take a random walk whose steps shrink as the rows grow. The
        tilt pays for a merger about what the posterior gains by dropping a component.
        """
        cdef double tilt, strength = min(0.05, 400.0 / self.rows.n_rows)
        cdef Py_ssize_t i, k
        for k in range(self.rows.n_components):
            tilt = strength * log(1 + self.rows.counts[k])
            for i in range(width):
                self.log_w[k, i] += tilt

    cdef void allocate(self, bitgen_t* rng) noexcept nogil:
        cdef double top[TILE]
        cdef Py_ssize_t tile, start, width, n_tiles = (self.rows.n_rows + TILE - 1) // TILE
        if holds_labels(self.rows):
            (<Sticks>self.gate).descend(self.rows, True, rng)
            return
        self.complete(rng)
        for tile in range(n_tiles):
            start = tile * TILE
            width = min(TILE, self.rows.n_padded - start)
            self.score(start, width)  # the gate adds nothing, so these are likelihoods
            if self.rows.sweep < self.rows.n_warmup // 2:
                self.favour_large(width)
            (<Sticks>self.gate).store(&self.log_w[0, 0], start, width, top)
        (<Sticks>self.gate).update_shared(self.rows, rng)
        for tile in range(n_tiles):
            (<Sticks>self.gate).mix(tile * TILE, min(TILE, self.rows.n_padded - tile * TILE), True)
        (<Sticks>self.gate).descend(self.rows, False, rng)
        self.expert.impute(self.rows, 0, self.rows.n_rows, rng)
