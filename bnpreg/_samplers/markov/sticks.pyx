"""A Markov chain on sticks, whose cost grows only with the logarithm of the sample size.

Stick j has label T_j and holds n_j ≥ 0 observations; the last is occupied. With N_j the sum of
n_i over i ≥ j, the target is

    μ(T_1) ∏ Q[T_(j-1), T_j] ∏ θ / (θ + N_j).

Equivalently, sticks sit at the times t_j of a Poisson(θ) process and weigh exp(-n_j t_j).
"""

import numpy as np

cimport cython
from libc.math cimport exp, expm1, fabs, lgamma, log, log1p, sqrt
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport binomial_t, random_binomial

from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.sampler cimport Sampler
from bnpreg._samplers.markov.walk cimport Walk
from bnpreg._samplers.variates cimport (
    bit_generator,
    exponential,
    log_beta,
    random_index,
    uniform,
)


cdef struct Stick:
    double time
    double rest  # in `observe`, the mean mass of the later sticks with this label
    Py_ssize_t count
    int label
    int next_alike  # the next stick with this label, or -1


cdef struct Row:
    Stick* at
    Py_ssize_t size, capacity


cdef struct Bin:
    int first, last  # among the sticks that a pass has left behind, or -1
    int ahead  # the first stick beyond the window and before the horizon, or -1
    Stick* anchor  # outside the window, if there is one
    Stick* inside  # the anchor otherwise
    Py_ssize_t pool, left
    bint placed  # whether the proposal has a stick with this label
    Py_ssize_t window  # the last window for which `pool` was set


cdef int reserve(Row* row, Py_ssize_t size) except -1 nogil:
    cdef Stick* grown
    if size > row.capacity:
        grown = <Stick*>realloc(row.at, 2 * size * sizeof(Stick))
        if grown == NULL:
            with gil:
                raise MemoryError
        row.at, row.capacity = grown, 2 * size
    return 0


cdef inline int append(Row* row, double time, Py_ssize_t count, int label) except -1 nogil:
    if row.size == row.capacity:
        reserve(row, row.size + 1)
    row.at[row.size] = Stick(time, 0, count, label, -1)
    row.size += 1
    return 0


cdef inline double geometric_mass(double rate, Py_ssize_t most) noexcept nogil:
    """1 - exp(-rate (most + 1)), which is mostly 1 in large samples."""
    return 1 if rate * (most + 1) > 37 else -expm1(-rate * (most + 1))


cdef inline double log_geometric_sum(double rate, Py_ssize_t most) noexcept nogil:
    """The log of the sum of exp(-rate c) over c = 0..most."""
    if most == 0:
        return 0
    cdef double decay = max(fabs(rate), 1e-100)
    return log(geometric_mass(decay, most) / -expm1(-decay)) + max(-rate, 0.0) * most


cdef inline Py_ssize_t geometric(bitgen_t* rng, double rate, Py_ssize_t most) noexcept nogil:
    """Draw c from 0..most with probability proportional to exp(-rate c)."""
    if most == 0:
        return 0
    cdef double decay = max(fabs(rate), 1e-100)
    cdef double draw = exponential(rng) / decay
    if draw >= most + 1:  # too far: draw from the truncated law itself
        draw = -log1p(-uniform(rng) * geometric_mass(decay, most)) / decay
    cdef Py_ssize_t count = min(<Py_ssize_t>draw, most)
    return count if rate >= 0 else most - count


cdef inline void redivide(bitgen_t* rng, Stick* early, Stick* late) noexcept nogil:
    cdef Py_ssize_t total = early.count + late.count
    late.count = geometric(rng, late.time - early.time, total)
    early.count = total - late.count


cdef inline double log_rising(double base, Py_ssize_t steps) noexcept nogil:
    if steps < 2:
        return log(base) if steps else 0
    return lgamma(base + steps) - lgamma(base)


@cython.final
cdef class StickSampler(Sampler):
    """The sampler; its state is the labels and counts of the sticks."""

    cdef Walk walk
    cdef Row sticks, done, fresh
    cdef Bin* bins
    cdef double theta
    cdef Py_ssize_t n, n_occupied, window

    def __init__(self, Walk walk):
        self.walk, self.theta = walk, walk.theta
        self.bins = <Bin*>realloc(self.bins, walk.n_bins * sizeof(Bin))
        if self.bins == NULL:
            raise MemoryError
        memset(self.bins, 0, walk.n_bins * sizeof(Bin))

    def __dealloc__(self):
        free(self.sticks.at)
        free(self.done.at)
        free(self.fresh.at)
        free(self.bins)

    def get_state(self):
        cdef int[::1] labels = np.empty(self.sticks.size, np.intc)
        cdef Py_ssize_t[::1] counts = np.empty(self.sticks.size, np.intp)
        cdef Py_ssize_t j
        for j in range(self.sticks.size):
            labels[j], counts[j] = self.sticks.at[j].label, self.sticks.at[j].count
        return {"labels": labels.base, "counts": counts.base}

    def set_state(self, state):
        cdef const int[::1] labels = state["labels"]
        cdef const Py_ssize_t[::1] counts = state["counts"]
        cdef Py_ssize_t j
        self.sticks.size = 0
        for j in range(labels.shape[0]):
            append(&self.sticks, 0, counts[j], labels[j])
        self.tally()

    cdef void tally(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef Stick* stick
        self.window += 1
        self.n = self.n_occupied = 0
        for j in range(self.sticks.size):
            stick = &self.sticks.at[j]
            self.n += stick.count
            if stick.count and self.bins[stick.label].window != self.window:
                self.bins[stick.label].window = self.window
                self.n_occupied += 1

    cdef void trim(self) noexcept nogil:
        while self.sticks.at[self.sticks.size - 1].count == 0:
            self.sticks.size -= 1

    cdef int sweep(self, bitgen_t* rng, Py_ssize_t index, Py_ssize_t n_warmup) except -1 nogil:
        # Where the data force the chain to hurry, sticks lie closer than the prior puts them.
        cdef double finest = min(1.0, self.theta / self.n_occupied)
        self.regrow(rng, finest * (2 / finest) ** uniform(rng))
        self.regrow(rng, 2 * 4 ** uniform(rng))
        self.regrow(rng, 8 * 8 ** uniform(rng))
        self.reorder(rng)
        self.relabel(rng)
        return 0

    cdef double draw_times(self, bitgen_t* rng) except -1 nogil:
        """Time the sticks, and add empty ones until one passes a random horizon, returned."""
        cdef double horizon = log1p(min(self.theta, <double>self.n)) + exponential(rng)
        cdef double time = 0
        cdef Py_ssize_t later = self.n, j
        cdef int label = self.sticks.at[self.sticks.size - 1].label
        for j in range(self.sticks.size):
            time += exponential(rng) / (self.theta + later)
            self.sticks.at[j].time = time
            later -= self.sticks.at[j].count
        while time <= horizon:
            time += exponential(rng) / self.theta
            label = self.walk.step(rng, label)
            append(&self.sticks, time, 0, label)
        return horizon

    cdef int regrow(self, bitgen_t* rng, double sticks_per_window) except -1 nogil:
        """Propose new sticks for each window of time in turn.

        Windows are even in u = log(eᵗ - p), p = n / (n + θ), where the posterior has about θ
        sticks per unit.
        """
        cdef double horizon = self.draw_times(rng)
        cdef double q = self.theta / (self.n + self.theta), width = sticks_per_window / self.theta
        cdef double low = log(q), top = log(expm1(horizon) + q), high, until
        cdef Py_ssize_t start = 0, stop = 0, j
        cdef Stick* old = self.sticks.at
        for j in range(self.walk.n_bins):
            self.bins[j].first = self.bins[j].last = self.bins[j].ahead = -1
        for j in range(self.sticks.size - 1, -1, -1):
            if old[j].time <= horizon:
                old[j].next_alike = self.bins[old[j].label].ahead
                self.bins[old[j].label].ahead = j
        self.done.size = 0
        high = low + width * uniform(rng)
        while low < top:
            until = min(log1p(exp(high) - q), horizon) if high < top else horizon
            while old[stop].time <= until:
                self.bins[old[stop].label].ahead = old[stop].next_alike
                stop += 1
            if self.replace(rng, old + start, stop - start, low, min(high, top), q):
                self.settle(rng, self.fresh.at, self.fresh.size)
            else:
                self.settle(rng, old + start, stop - start)
            start, low, high = stop, high, high + width
        for j in range(stop, self.sticks.size):
            append(&self.done, old[j].time, old[j].count, old[j].label)
        self.sticks, self.done = self.done, self.sticks
        self.trim()
        return 0

    cdef int replace(self, bitgen_t* rng, Stick* old, Py_ssize_t n_old, double low, double high,
                     double q) except -1 nogil:
        """Propose `fresh` in place of a window's sticks, and return whether it is accepted.

        Each label pools its counts in the window with those of its anchor: its earliest stick
        outside, or else its first inside. The others draw from the pool; the anchor keeps the rest.
        """
        cdef int left = self.done.at[self.done.size - 1].label if self.done.size else (
            self.walk.n_bins
        )
        cdef int label = left, right = old[n_old].label
        cdef double u = low + exponential(rng) / self.theta
        cdef Py_ssize_t j
        self.fresh.size = 0
        while u < high:
            label = self.walk.step(rng, label)
            append(&self.fresh, u, 0, label)
            u += exponential(rng) / self.theta
        cdef double ratio = self.walk.chance(label, right)
        if ratio == 0 or n_old + self.fresh.size == 0:
            return False
        ratio /= self.walk.chance(old[n_old - 1].label if n_old else left, right)

        cdef Stick* new = self.fresh.at
        cdef Py_ssize_t n_new = self.fresh.size
        self.window += 1
        for j in range(n_old):
            self.open_pool(old[j].label).pool += old[j].count
        for j in range(n_new):
            self.open_pool(new[j].label).placed = True
        for j in range(n_old):
            if old[j].count and not (
                self.bins[old[j].label].anchor or self.bins[old[j].label].placed
            ):
                return False
        for j in range(n_new):
            new[j].time = log1p(exp(new[j].time) - q)
        # In this order, `left` ends as what the proposal leaves to each anchor.
        cdef double change = log(ratio) - self.log_weight(NULL, old, n_old, q)
        for j in range(n_old):
            self.bins[old[j].label].left = self.bins[old[j].label].pool
        change += self.log_weight(rng, new, n_new, q)
        if not accept(rng, change):
            return False
        self.return_pools(old, n_old)
        self.return_pools(new, n_new)
        return True

    cdef inline Bin* open_pool(self, int label) noexcept nogil:
        cdef Bin* b = &self.bins[label]
        if b.window != self.window:
            b.window, b.placed, b.anchor = self.window, False, NULL
            if b.first >= 0:
                b.anchor = &self.done.at[b.first]
            elif b.ahead >= 0:
                b.anchor = &self.sticks.at[b.ahead]
            b.pool = b.anchor.count if b.anchor else 0
        return b

    cdef double log_weight(self, bitgen_t* rng, Stick* window, Py_ssize_t size,
                           double q) noexcept nogil:
        """Log of target over proposal for a window; given `rng`, its counts are drawn first."""
        cdef double total = 0, density = 1, lag
        cdef Py_ssize_t j
        cdef Bin* b
        for j in range(size):
            b = &self.bins[window[j].label]
            b.left, b.inside = b.pool, NULL
        for j in range(size):
            b = &self.bins[window[j].label]
            density *= q - (1 - q) * expm1(-window[j].time)
            if density < 1e-200:
                total, density = total + log(density), 1
            if b.anchor == NULL and b.inside == NULL:
                b.inside = &window[j]
                total -= b.pool * window[j].time
            else:
                lag = window[j].time - (b.anchor if b.anchor else b.inside).time
                total += log_geometric_sum(lag, b.left)
                if rng:
                    window[j].count = geometric(rng, lag, b.left)
                b.left -= window[j].count
            if rng and b.inside:
                b.inside.count = b.left
        return total + log(density)

    cdef void return_pools(self, Stick* window, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t j
        cdef Bin* b
        for j in range(size):
            b = &self.bins[window[j].label]
            if b.anchor:
                b.anchor.count = b.left

    cdef int settle(self, bitgen_t* rng, Stick* window, Py_ssize_t size) except -1 nogil:
        """Leave sticks behind, each redividing with the previous and the first of its label."""
        cdef Py_ssize_t j, index
        cdef Bin* b
        for j in range(size):
            index, b = self.done.size, &self.bins[window[j].label]
            append(&self.done, window[j].time, window[j].count, window[j].label)
            if b.first < 0:
                b.first = index
            else:
                redivide(rng, &self.done.at[b.last], &self.done.at[index])
                if b.first != b.last:
                    redivide(rng, &self.done.at[b.first], &self.done.at[index])
            b.last = index
        return 0

    cdef int reorder(self, bitgen_t* rng) except -1 nogil:
        """Metropolis reversals and rotations of blocks of every length, with times summed out."""
        cdef Py_ssize_t size = self.sticks.size, scale = 2, length, j, _
        cdef double later = self.theta
        reserve(&self.fresh, size)
        for j in range(size - 1, -1, -1):  # here `time` holds θ + N_j
            later += self.sticks.at[j].count
            self.sticks.at[j].time = later
        while scale < 2 * size:
            for _ in range(1 + <Py_ssize_t>(size / max(2 * sqrt(scale), scale / 4.0))):
                length = min(size, scale - random_index(rng, scale // 2))
                self.rearrange(rng, random_index(rng, size - length + 1), length)
            scale *= 2
        return 0

    cdef void rearrange(self, bitgen_t* rng, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
        cdef Stick* old = self.sticks.at + start
        cdef Stick* new = self.fresh.at
        cdef Py_ssize_t cut = random_index(rng, length) if uniform(rng) < 0.5 else 0, j
        cdef Stick* head = &old[cut if cut else length - 1]
        cdef Stick* tail = &old[cut - 1 if cut else 0]
        cdef int left = (old - 1).label if start else self.walk.n_bins
        cdef double ratio = self.walk.chance(left, head.label), change = 0, later = old[0].time
        if ratio == 0:
            return
        ratio /= self.walk.chance(left, old[0].label)
        if start + length < self.sticks.size:
            ratio *= self.walk.chance(tail.label, old[length].label)
            ratio /= self.walk.chance(old[length - 1].label, old[length].label)
        elif tail.count == 0:
            return
        if cut:
            ratio *= self.walk.chance(old[length - 1].label, old[0].label)
            ratio /= self.walk.chance(tail.label, head.label)
        for j in range(length):
            if ratio == 0:
                return
            if not 1e-100 < ratio < 1e100:
                change, ratio = change + log(ratio), 1
            if cut:
                new[j] = old[j + cut if j + cut < length else j + cut - length]
            else:
                new[j] = old[length - 1 - j]
                if j:
                    ratio *= self.walk.chance(new[j - 1].label, new[j].label)
                    ratio /= self.walk.chance(new[j].label, new[j - 1].label)
            new[j].time = later
            ratio *= old[j].time / later
            later -= new[j].count
        if accept(rng, change + log(ratio)):
            memcpy(old, new, length * sizeof(Stick))

    cdef void relabel(self, bitgen_t* rng) noexcept nogil:
        """Propose a new label for each empty stick, so that routes between the data can shift."""
        cdef Stick* sticks = self.sticks.at
        cdef Py_ssize_t j
        cdef int label, right
        for j in range(self.sticks.size - 1):
            if sticks[j].count == 0:
                label = self.walk.step(rng, sticks[j - 1].label if j else self.walk.n_bins)
                right = sticks[j + 1].label
                if (
                    uniform(rng) * self.walk.chance(sticks[j].label, right)
                    < self.walk.chance(label, right)
                ):
                    sticks[j].label = label

    def add_mean(self, double[::1] placed, double[::1] leftover):
        """Add the mean masses of the sticks by label, and what remains by the last label."""
        cdef double left = 1, later = self.theta + self.n, mass
        cdef Py_ssize_t j
        for j in range(self.sticks.size):
            mass = left * (1 + self.sticks.at[j].count) / (1 + later)
            later -= self.sticks.at[j].count
            placed[self.sticks.at[j].label] += mass
            left -= mass
        leftover[self.sticks.at[self.sticks.size - 1].label] += max(left, 0.0)

    def observe(self, const Py_ssize_t[::1] added, rng):
        """Add observations to bins that have some already; return the log importance weight.

        Each bin's are spread over its sticks by a Pólya urn that starts from their mean masses.
        The weight's mean is the predictive probability of the new observations.
        """
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Py_ssize_t[::1] left = np.array(added)
        cdef double[::1] urns = np.zeros(self.walk.n_bins)
        cdef Py_ssize_t n_added = np.sum(added), j, taken
        cdef double later = self.theta + self.n, discount = 1, log_v, log_rest
        cdef double weight = -log_rising(later + 1, n_added)
        cdef Stick* stick
        cdef binomial_t cache
        cache.has_binomial = 0
        # `time` holds the mean mass, in observations. Empty sticks are added until a new
        # observation has a chance of 1e-4 to fall beyond them.
        j = 0
        while j < self.sticks.size or (
            discount * self.theta * n_added > 1e-4 * (self.theta + self.n)
        ):
            if j == self.sticks.size:
                append(&self.sticks, 0, 0, self.walk.step(stream, self.sticks.at[j - 1].label))
            stick = &self.sticks.at[j]
            stick.time = max((1 + stick.count) * discount, 1e-300)
            later -= stick.count
            discount *= later / (later + 1)
            j += 1
        for j in range(self.sticks.size - 1, -1, -1):
            stick = &self.sticks.at[j]
            stick.rest = urns[stick.label]
            urns[stick.label] += stick.time
        for j in range(self.walk.n_bins):
            weight += log_rising(urns[j], added[j])
        later = self.theta + self.n
        for j in range(self.sticks.size):
            if n_added == 0:
                break
            stick = &self.sticks.at[j]
            taken = left[stick.label]
            if taken == 1:
                taken = uniform(stream) * (stick.time + stick.rest) < stick.time
            elif taken and stick.rest > 0:
                log_beta(stream, stick.time, stick.rest, &log_v, &log_rest)
                taken = random_binomial(stream, exp(log_v), taken, &cache)
            weight += log_rising(1 + stick.count, taken) - log_rising(stick.time, taken)
            if j:
                weight -= log1p(n_added / later)
            later -= stick.count
            stick.count += taken
            left[stick.label] -= taken
            n_added -= taken
        self.trim()
        self.tally()
        return weight
