"""The sweep of a product partition model: p(partition) ∝ Π_k cohesion · similarities · expert."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, log
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.clusters cimport LANES, cluster_loops
from bnpreg._samplers.sampler cimport Sampler
from bnpreg._samplers.urn.factors cimport Expert, Factor, Partition, Similarity
from bnpreg._samplers.variates cimport bit_generator, dp_concentration, uniform

from bnpreg._samplers.sampler import aligned_zeros
from bnpreg._samplers.urn.factors import enlarged

cdef enum:
    CANDIDATE_LIFE = 8  # rows between fresh draws of an unused candidate's parameters


cdef class Jump:
    """A change of labels and parameters before a sweep, free to spoil the factors' statistics."""

    cdef int run(self, UrnSampler urn, bitgen_t* rng) except -1 nogil:
        return 0


@cython.final
cdef class UrnSampler(Sampler):
    """Neal's (2000) algorithm 8 with one candidate, reused as in Favaro and Teh (2013).

    The cohesion of a cluster of n rows is M (n - 1)!, or M if `uniform_cohesion`. M is
    `concentration`, or Gamma(shape, rate) if a `concentration_prior` is given. Memory is
    allocated during a sweep only when the clusters outgrow it, and then grows by half.
    """

    def __init__(self, similarities, Expert expert, y, lower, upper, *, concentration,
                 concentration_prior=None, uniform_cohesion=False, jumps=()):
        cdef Factor factor
        if len(similarities) >= MAX_FACTORS or len(jumps) > MAX_JUMPS:
            raise ValueError(f"The limits are {MAX_FACTORS} factors and {MAX_JUMPS} jumps.")
        self.loops = cluster_loops()
        self.similarities, self.expert, self.jumps = list(similarities), expert, tuple(jumps)
        for jump in self.jumps:
            self.jump_pointers[self.n_jumps] = <void*><Jump?>jump
            self.n_jumps += 1
        self.uniform_cohesion = uniform_cohesion
        self.learns_concentration = concentration_prior is not None
        if self.learns_concentration:
            self.prior_shape, self.prior_rate = concentration_prior
        self.concentration = self.variable("concentration", concentration, record=True)
        self.partition = Partition()
        self.partition.n_rows = len(y)
        self.partition.labels = self.variable("labels", np.full(len(y), -1), dtype=np.int32)
        self.partition.y = self.variable("y", y)
        expert.lower, expert.upper = lower, upper
        for factor in [*similarities, expert]:
            factor.partition = self.partition
            self.variables.update(factor.variables)
            self.factors[self.n_factors] = <void*>factor
            self.n_factors += 1
            if factor is not expert and (<Similarity>factor).adapts:
                self.learner = factor
        counts = np.arange(len(y) + 1, dtype=np.float32).clip(1, 1 if uniform_cohesion else None)
        self.log_counts = np.log(counts)
        self.log_counts[0] = -INFINITY
        self.partition.sizes, self.holes = np.zeros((2, 1), np.int32)
        self.log_cohesion = np.zeros(1, np.float32)
        self.reserve(1)

    cdef int reserve(self, Py_ssize_t n_slots) except -1:
        """Make room for more than this many slots."""
        n_slots = (n_slots + n_slots // 2) // LANES * LANES + 2 * LANES
        if n_slots > len(self.holes):
            for factor in [*self.similarities, self.expert]:
                factor.reserve(n_slots)
            self.partition.sizes = enlarged(self.partition.sizes, n_slots)
            self.holes = enlarged(self.holes, n_slots)
            self.log_cohesion = enlarged(self.log_cohesion, n_slots)
            self.log_w, self.weights, self.changes = aligned_zeros((3, n_slots), np.float32)
        return 0

    def initialize(self, rng):
        """Place the rows one after another, each given those before it."""
        self.partition.labels[:] = -1
        self.partition.n_slots = 0
        self.run(rng, 0, 1, 0)

    def jump(self, rng):
        """Make a sweep's jumps alone, whose errors the rest of it could hide from a test."""
        self.prepare()
        self.make_jumps(bit_generator(rng))

    def get_state(self):
        clusters = np.array(self.expert.parameters[:self.partition.n_slots])
        return Sampler.get_state(self) | {"clusters": clusters}

    def set_state(self, state):
        state = dict(state)
        clusters = state.pop("clusters")
        Sampler.set_state(self, state)
        self.reserve(len(clusters))
        self.partition.n_slots = len(clusters)
        np.asarray(self.expert.parameters)[:len(clusters)] = clusters

    def draw(self, rng):
        """The clusters in the order of their labels, then a new cluster."""
        cdef Py_ssize_t n_clusters = self.partition.n_slots
        self.prepare()
        self.rebuild(bit_generator(rng), self.n_factors - 1)
        sizes = np.array(self.partition.sizes[:n_clusters + 1])
        weights = np.ones(len(sizes)) if self.uniform_cohesion else sizes.astype(float)
        weights[n_clusters] = self.concentration[0]
        draw = Sampler.draw(self, rng) | {"sizes": sizes, "weights": weights / weights.sum()}
        if not self.uniform_cohesion:  # Dirichlet weights would stray this far, in proportion
            draw["weight_errors"] = rng.normal(0, weights**-0.5).astype(np.float32)
        for factor in [*self.similarities, self.expert]:
            draw |= factor.draw(rng)
        self.partition.n_slots = n_clusters
        return draw

    cdef int sweep(self, bitgen_t* rng, Py_ssize_t index, Py_ssize_t n_warmup) except -1 nogil:
        cdef bint adapting = index < n_warmup and self.learner is not None
        cdef Py_ssize_t i
        self.prepare()
        self.make_jumps(rng)
        self.rebuild(rng, self.n_factors)
        for i in range(self.partition.n_rows):
            if i % CANDIDATE_LIFE == CANDIDATE_LIFE - 1:
                self.renew_candidate(rng)
            self.move(i, adapting, rng)
        self.expert.update(rng)
        self.close_holes()
        if self.learns_concentration:
            self.concentration[0] = dp_concentration(
                rng, self.concentration[0], self.prior_shape, self.prior_rate,
                self.partition.n_slots, self.partition.n_rows,
            )
        if adapting:
            self.learner.adapt(index, n_warmup)
        return 0

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t f
        for f in range(self.n_factors):
            (<Factor>self.factors[f]).prepare()

    cdef int make_jumps(self, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t j
        for j in range(self.n_jumps if self.partition.n_slots else 0):
            (<Jump>self.jump_pointers[j]).run(self, rng)
        return 0

    cdef void count_sizes(self) noexcept nogil:
        cdef const int* labels = &self.partition.labels[0]
        cdef int* sizes = &self.partition.sizes[0]
        cdef Py_ssize_t i
        memset(sizes, 0, self.partition.sizes.shape[0] * sizeof(int))
        for i in range(self.partition.n_rows):
            if labels[i] >= 0:
                sizes[labels[i]] += 1

    cdef void count_statistics(self, Py_ssize_t n_factors) noexcept nogil:
        """Count the first factors' statistics afresh, so that rounding errors do not pile up."""
        cdef const int* labels = &self.partition.labels[0]
        cdef Py_ssize_t f, i, k
        self.partition.rebuilding = True
        for f in range(n_factors):
            for k in range(self.partition.n_slots):
                (<Factor>self.factors[f]).reset(k)
            for i in range(self.partition.n_rows):
                if labels[i] >= 0:
                    (<Factor>self.factors[f]).count(i, labels[i], 1)
        self.partition.rebuilding = False

    cdef int rebuild(self, bitgen_t* rng, Py_ssize_t n_factors) except -1 nogil:
        """Derive the first factors' terms from the state, and add a candidate."""
        cdef Py_ssize_t f, k
        self.n_holes = 0
        self.count_sizes()
        self.count_statistics(n_factors)
        self.log_cohesion[:] = -INFINITY
        for k in range(self.partition.n_slots):
            self.log_cohesion[k] = self.log_counts[self.partition.sizes[k]]
            for f in range(n_factors):
                (<Factor>self.factors[f]).refresh(k)
        return self.open_candidate(rng)

    cdef int add_slot(self) except -1 nogil:
        cdef Py_ssize_t k = self.partition.n_slots
        if k == self.holes.shape[0]:
            with gil:
                self.reserve(k)
            self.log_cohesion[k:] = -INFINITY
        self.partition.n_slots = k + 1
        self.partition.n_blocks = k // LANES + 1
        return 0

    cdef int open_candidate(self, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t k = self.partition.n_slots
        if self.n_holes:
            self.n_holes -= 1
            k = self.holes[self.n_holes]
        else:
            self.add_slot()
        self.expert.draw_prior(k, rng)
        self.make_candidate(k)
        return 0

    cdef void make_candidate(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t f
        self.partition.candidate = k
        self.log_cohesion[k] = log(self.concentration[0])
        for f in range(self.n_factors):
            (<Factor>self.factors[f]).reset(k)
            (<Factor>self.factors[f]).refresh(k)

    cdef void renew_candidate(self, bitgen_t* rng) noexcept nogil:
        self.expert.draw_prior(self.partition.candidate, rng)
        self.expert.reset(self.partition.candidate)
        self.expert.refresh(self.partition.candidate)

    cdef int move(self, Py_ssize_t i, bint adapting, bitgen_t* rng) except -1 nogil:
        """Draw one row's cluster given all the others."""
        cdef Py_ssize_t f, k, new, old = self.partition.labels[i]
        cdef Py_ssize_t n_blocks = self.partition.n_blocks
        cdef float lane_totals[LANES]
        cdef float total, before = 1
        cdef float* log_w = &self.log_w[0]
        cdef float* weights = &self.weights[0]
        cdef float* changes = &self.changes[0]
        if old >= 0:
            self.take_out(i, old)
        memcpy(log_w, &self.log_cohesion[0], n_blocks * LANES * sizeof(float))
        for f in range(self.n_factors - 1):
            (<Factor>self.factors[f]).score(i, log_w)
        if adapting:
            before = 1 / self.loops.exponentiate(log_w, n_blocks, changes, lane_totals)
        self.expert.score(i, log_w)
        total = self.loops.exponentiate(log_w, n_blocks, weights, lane_totals)
        if not total > 0:
            with gil:
                raise FloatingPointError(
                    f"No cluster can hold row {i}. Use standardize=True, or wider priors."
                )
        new = choose(weights, lane_totals, n_blocks, total * uniform(rng))
        if adapting:
            total = 1 / total
            for k in range(n_blocks * LANES):
                changes[k] = weights[k] * total - changes[k] * before
            self.learner.observe(i, changes)
            self.expert.report_cells(i, weights, total)
        if not self.expert.confirm(i, old, new, rng):
            new = old
        self.partition.labels[i] = new
        self.recount(i, new, 1)
        if new == self.partition.candidate:
            self.open_candidate(rng)
        return 0

    cdef void take_out(self, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
        self.partition.labels[i] = -1
        if self.partition.sizes[k] > 1:
            self.recount(i, k, -1)
        else:  # a singleton's parameters become the candidate's
            self.partition.sizes[k] = 0
            self.log_cohesion[self.partition.candidate] = -INFINITY
            self.holes[self.n_holes] = self.partition.candidate
            self.n_holes += 1
            self.make_candidate(k)

    cdef void recount(self, Py_ssize_t i, Py_ssize_t k, int sign) noexcept nogil:
        cdef Py_ssize_t f
        self.partition.sizes[k] += sign
        self.log_cohesion[k] = self.log_counts[self.partition.sizes[k]]
        for f in range(self.n_factors):
            (<Factor>self.factors[f]).count(i, k, sign)
            (<Factor>self.factors[f]).refresh(k)

    cdef void close_holes(self) noexcept nogil:
        """Number the clusters from 0, and drop the candidate."""
        cdef Py_ssize_t i, j, k, size, n_clusters = 0
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k]:
                for j in range(self.expert.n_parameters):
                    self.expert.parameters[n_clusters, j] = self.expert.parameters[k, j]
                self.holes[k] = n_clusters
                n_clusters += 1
        for k in range(self.partition.n_slots):
            size, self.partition.sizes[k] = self.partition.sizes[k], 0
            if size:
                self.partition.sizes[self.holes[k]] = size
        for i in range(self.partition.n_rows):
            self.partition.labels[i] = self.holes[self.partition.labels[i]]
        self.partition.n_slots = n_clusters


cdef inline Py_ssize_t choose(const float* weights, const float* lane_totals, Py_ssize_t n_blocks,
                              double target) noexcept nogil:
    """Invert the cumulative weights, first over lanes and then within one."""
    cdef Py_ssize_t i, lane = 0, block = 0
    cdef double below = 0, total = 0
    cdef bint reached
    # The last positive weight that starts below the target: rounding cannot select a hole.
    for i in range(LANES):
        reached = (total <= target) & (lane_totals[i] > 0)
        lane = i if reached else lane
        below = total if reached else below
        total += lane_totals[i]
    for i in range(n_blocks):
        block = i if (below <= target) & (weights[i * LANES + lane] > 0) else block
        below += weights[i * LANES + lane]
    return block * LANES + lane
