"""Densities, tails and quantiles of normal mixtures with thousands of components per row.

Summing over components is the cost, so anything that needs many points goes through a `Table`:
the distribution function and seven derivatives at a few dozen adaptively chosen nodes, joined by
Hermite polynomials of degree 15.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, isnan, log, sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

include "elementary.pxi"
include "mills.pxi"

cdef enum:
    BLOCK = 64  # components per pass over the accumulators
    ORDER = 8  # Taylor terms kept at a node
    STRETCH = 12  # neighbouring points of a grid, which share a choice of components
    MAX_STEPS = 48  # outward from the centre, each at least doubling

cdef Py_ssize_t LANES = max(4, VECTOR_BYTES // 8)
cdef double TOLERANCE = 1e-7  # on a table's estimated error in probability; less in the tails
cdef double NEGLIGIBLE = 1e-45  # smaller weights would give subnormal products
cdef double TABLE_TAIL = 1e-15
cdef double SMALL = 1e-30  # a sum below this may owe something to negligible weights
cdef double SERIES_TAIL = 5e-4  # quantiles further out need every component


cdef inline double clamp(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)


cdef inline double add_up(double* values, Py_ssize_t n) noexcept nogil:
    """The sum of a multiple of four values."""
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t i
    for i in range(0, n, 4):
        a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
    return (a + b) + (c + d)


# One row's components that matter, padded with zero weights to fill whole vectors.
cdef struct Row:
    Py_ssize_t size
    double* weights
    double* means
    double* inverse_sds


cdef struct Node:
    double x
    double below, above  # each is accurate when it is small
    double derivatives[ORDER]  # of the distribution function, in steps of `unit`; from 1


# F(y) − offset = Σ_j (left[j] · (1 − t) + right[j] · t) · (t · (1 − t))^j, for t across the
# panel. The offset is 1 in the upper half, which keeps that tail accurate.
cdef struct Panel:
    double start, stop, offset
    double left[ORDER]
    double right[ORDER]


cdef inline void pad(Row* row) noexcept nogil:
    while row.size % LANES:
        row.weights[row.size] = 0
        row.means[row.size], row.inverse_sds[row.size] = row.means[0], row.inverse_sds[0]
        row.size += 1


cdef double sum_density(const Row* row, double y) noexcept nogil:
    cdef double total[BLOCK]
    cdef double z
    cdef Py_ssize_t start = 0, i, used = min(<Py_ssize_t>BLOCK, row.size)
    for i in range(used):
        total[i] = 0
    while start < row.size:
        for i in range(min(used, row.size - start)):
            z = (y - row.means[start + i]) * row.inverse_sds[start + i]
            total[i] += (row.weights[start + i] * row.inverse_sds[start + i]
                         * vector_exp(-0.5 * z * z))
        start += BLOCK
    return PEAK * add_up(total, used)


cdef double sum_tail(const Row* row, double y, double side) noexcept nogil:
    """The mass below y if `side` is 1, and above if it is −1."""
    cdef double total[BLOCK]
    cdef double z, tail
    cdef Py_ssize_t start = 0, i, used = min(<Py_ssize_t>BLOCK, row.size)
    if not isfinite(y):
        return y * side > 0
    for i in range(used):
        total[i] = 0
    while start < row.size:
        for i in range(min(used, row.size - start)):
            z = side * (y - row.means[start + i]) * row.inverse_sds[start + i]
            tail = vector_exp(-0.5 * z * z) * mills(fabs(z))
            total[i] += row.weights[start + i] * (tail if z < 0 else 1 - tail)
        start += BLOCK
    return min(add_up(total, used), 1.0)


cdef double sum_in_logs(const Row* row, double y, double side) noexcept nogil:
    """The log of `sum_tail`, or of `sum_density` if `side` is 0, for values that underflow."""
    cdef double logs[BLOCK]
    cdef double factors[BLOCK]
    cdef double z, precision, tail, before, top = -INFINITY, total = 0
    cdef Py_ssize_t start = 0, i, used
    while start < row.size:
        used, before = min(<Py_ssize_t>BLOCK, row.size - start), top
        for i in range(used):
            precision = row.inverse_sds[start + i]
            z = (y - row.means[start + i]) * precision
            tail = mills(fabs(z))
            factors[i] = PEAK * precision if side == 0 else tail
            factors[i] = 1 - tail * vector_exp(-0.5 * z * z) if side * z > 0 else factors[i]
            logs[i] = vector_log(row.weights[start + i]) - (0.0 if side * z > 0 else 0.5 * z * z)
        for i in range(used):
            top = max(top, logs[i])
        for i in range(used):
            factors[i] *= vector_exp(logs[i] - top)
        if top > -INFINITY:
            total = total * vector_exp(before - top) + add_up(factors, used)
        start += BLOCK
    return top + log(total)


cdef void prune(const Row* row, const double* log_heights, double low, double high, double side,
                Row* near) noexcept nogil:
    """A smaller mixture with the same density (`side` 0) or tail from `low` to `high`.

    A term is left out if it is everywhere e^34 times smaller than some other term.
    """
    cdef double floors[BLOCK]
    cdef double* tops = near.weights  # each is read before its place is written
    cdef double above, below, nearest, farthest, floor = -INFINITY, whole = 0
    cdef Py_ssize_t start = 0, size = 0, i, k, last_whole = -1
    cdef bint is_whole
    for i in range(BLOCK):
        floors[i] = -INFINITY
    while start < row.size:
        for i in range(min(<Py_ssize_t>BLOCK, row.size - start)):
            k = start + i
            above = (high - row.means[k]) * row.inverse_sds[k]
            below = (row.means[k] - low) * row.inverse_sds[k]
            nearest = max(-below if side <= 0 else 0.0, -above if side >= 0 else 0.0, 0.0)
            farthest = max(above if side <= 0 else 0.0, below if side >= 0 else 0.0, 0.0)
            floors[i] = max(floors[i], log_heights[k] - 0.5 * farthest * farthest)
            is_whole = (below if side > 0 else above if side < 0 else 0.0) < -7.5
            tops[k] = INFINITY if is_whole else log_heights[k] - 0.5 * nearest * nearest
        start += BLOCK
    for i in range(BLOCK):
        floor = max(floor, floors[i] - 34)
    for k in range(row.size):
        is_whole = tops[k] == INFINITY
        whole += is_whole * row.weights[k]
        last_whole = k if is_whole else last_whole
        i = (tops[k] >= floor) & (not is_whole)
        near.weights[size], near.means[size] = row.weights[k], row.means[k]
        near.inverse_sds[size] = row.inverse_sds[k]
        size += i
    if last_whole >= 0:  # one of those wholly inside the tail stands for them all
        near.weights[size], near.means[size] = whole, row.means[last_whole]
        near.inverse_sds[size] = row.inverse_sds[last_whole]
        size += 1
    near.size = size
    pad(near)


cdef void expand(const Row* row, double x, double unit, Node* node) noexcept nogil:
    cdef double total[ORDER + 1][BLOCK]
    cdef double z, p, weight, bell, tail, slope, bend, d1, d2, d3, d4, d5, d6
    cdef Py_ssize_t start = 0, i, k, used = min(<Py_ssize_t>BLOCK, row.size)
    for k in range(ORDER + 1):
        for i in range(used):
            total[k][i] = 0
    while start < row.size:
        for i in range(min(used, row.size - start)):
            weight, p = row.weights[start + i], row.inverse_sds[start + i]
            z = (x - row.means[start + i]) * p
            bell = weight * vector_exp(-0.5 * z * z)
            tail = bell * mills(fabs(z))
            total[0][i] += tail if z < 0 else weight - tail
            total[ORDER][i] += weight - tail if z < 0 else tail
            # The recurrence of Hermite polynomials gives each derivative from the last two.
            p *= unit
            slope, bend = -p * z, -p * p
            d1 = bell * p
            d2 = slope * d1
            d3 = slope * d2 + bend * d1
            d4 = slope * d3 + 2 * bend * d2
            d5 = slope * d4 + 3 * bend * d3
            d6 = slope * d5 + 4 * bend * d4
            total[1][i] += d1
            total[2][i] += d2
            total[3][i] += d3
            total[4][i] += d4
            total[5][i] += d5
            total[6][i] += d6
            total[7][i] += slope * d6 + 5 * bend * d5
        start += BLOCK
    node.x, node.below, node.above = x, add_up(total[0], used), add_up(total[ORDER], used)
    for k in range(1, ORDER):
        node.derivatives[k] = PEAK * add_up(total[k], used)


include "normal_series.pxi"


cdef double join(const Node* a, const Node* b, double unit, Panel* panel) noexcept nogil:
    """Fill in the polynomial that matches both nodes, and return the size of its last term."""
    cdef double* left = panel.left
    cdef double* right = panel.right
    cdef double width = (b.x - a.x) / unit, factor = 1, rise
    cdef Py_ssize_t j, k
    panel.start, panel.stop, panel.offset = a.x, b.x, a.below > 0.5
    left[0] = -a.above if panel.offset else a.below
    right[0] = -b.above if panel.offset else b.below
    for k in range(1, ORDER):
        factor *= width / k
        left[k] = factor * a.derivatives[k]
        right[k] = (-factor if k & 1 else factor) * b.derivatives[k]
    # Take the chord from both Taylor series and divide them by t (1 − t), again and again.
    for j in range(1, ORDER):
        rise = right[j - 1] - left[j - 1]
        left[j] -= rise
        right[j] += rise
        for k in range(j + 1, ORDER):
            left[k] += left[k - 1]
            right[k] += right[k - 1]
    return (fabs(left[ORDER - 1]) + fabs(right[ORDER - 1])) / (1 << 2 * (ORDER - 1))


cdef inline double interpolate(const Panel* panel, double t, double* slope) noexcept nogil:
    cdef double u = 1 - t, v = t * u
    cdef double left = 0, right = 0, left_slope = 0, right_slope = 0
    cdef int j
    for j in range(ORDER - 1, -1, -1):
        left_slope, right_slope = left_slope * v + left, right_slope * v + right
        left, right = left * v + panel.left[j], right * v + panel.right[j]
    slope[0] = right - left + (u - t) * (u * left_slope + t * right_slope)
    return u * left + t * right


cdef double invert(const Panel* panel, double level) noexcept nogil:
    """Newton's method, kept inside a shrinking bracket."""
    cdef double target = level - panel.offset, low = 0, high = 1, slope, gap, step
    cdef double t = (target - panel.left[0]) / (panel.right[0] - panel.left[0])
    t = t if 0 <= t <= 1 else 0.5
    for _ in range(60):
        gap = interpolate(panel, t, &slope) - target
        low, high = (t if gap < 0 else low), (high if gap < 0 else t)
        step = gap / slope
        if not low <= t - step <= high:
            t = 0.5 * (low + high)
            continue
        t -= step
        if fabs(step) < 1e-6:  # so the next would be near 1e-12
            break
    return panel.start + t * (panel.stop - panel.start)


cdef class Mixtures:
    """Weights, means and standard deviations of shape (rows, draws, components).

    Methods take and return arrays of shape (rows, m).
    """

    cdef const double[:, :, :] weights, means, sds
    cdef double[:, ::1] scratch
    cdef Row row, near

    def __init__(self, weights, means, sds):
        self.weights, self.means, self.sds = weights, means, sds
        self.scratch = np.empty((7, weights.shape[1] * weights.shape[2] + 8))
        self.row = Row(0, &self.scratch[0, 0], &self.scratch[1, 0], &self.scratch[2, 0])
        self.near = Row(0, &self.scratch[3, 0], &self.scratch[4, 0], &self.scratch[5, 0])

    cdef int pack(self, Py_ssize_t index, double floor) except -1 nogil:
        """Load the components of one row whose weight within their draw is above `floor`."""
        cdef Row row = self.row
        cdef const double[:, :, :] weights = self.weights, means = self.means, sds = self.sds
        cdef Py_ssize_t draw, k, size = 0, invalid = 0
        cdef double weight, scale
        for draw in range(weights.shape[1]):
            for k in range(weights.shape[2]):
                weight = weights[index, draw, k]
                row.weights[size] = weight
                row.means[size] = means[index, draw, k]
                row.inverse_sds[size] = sds[index, draw, k]
                size += not weight <= floor  # NaN is kept, to be reported
        row.size = size
        pad(&row)
        size = row.size
        scale = 1 / add_up(row.weights, size)
        for k in range(size):
            row.weights[k] *= scale
            invalid += not fabs(row.weights[k] + row.means[k] + row.inverse_sds[k]) < INFINITY
            # A spike is as narrow as floats can resolve.
            row.inverse_sds[k] = 1 / max(row.inverse_sds[k], 1e-15 * fabs(row.means[k]) + 1e-290)
        if invalid or size == 0:
            with gil:
                raise ValueError("A mixture has no weight, or a component that is not finite.")
        self.row.size = size
        return 0

    cdef void fill(self, const double[:] y, double side, bint in_logs,
                   double[::1] out) noexcept nogil:
        """Replace each NaN in `out` by the packed row's density or tail at y."""
        cdef const Row* row = &self.row
        cdef double* log_heights = &self.scratch[6, 0]
        cdef double low, high
        cdef Py_ssize_t j, k, stop, start = 0
        cdef bint on_grid = y.shape[0] >= STRETCH and row.size > BLOCK
        if on_grid:
            for k in range(row.size):
                log_heights[k] = vector_log(
                    row.weights[k] * (1.0 if side else row.inverse_sds[k]))
        while start < y.shape[0]:
            stop, low, high = min(start + STRETCH, y.shape[0]), INFINITY, -INFINITY
            for j in range(start, stop):
                if isnan(out[j]):
                    low, high = min(low, y[j]), max(high, y[j])
            if on_grid and low <= high:
                prune(&self.row, log_heights, low, high, side, &self.near)
                row = &self.near
                if 5 * row.size > 4 * self.row.size:  # too little gain to try again soon
                    row, stop = &self.row, min(start + 4 * STRETCH, y.shape[0])
            for j in range(start, stop):
                if not isnan(out[j]):
                    continue
                if in_logs:
                    out[j] = sum_in_logs(row, y[j], side)
                else:
                    out[j] = sum_tail(row, y[j], side) if side else sum_density(row, y[j])
            start = stop

    def evaluate(self, const double[:, :] y, double side):
        """The mass below y if `side` is 1, the mass above if it is −1, and the density if 0."""
        cdef double[:, ::1] out = np.full((y.shape[0], y.shape[1]), np.nan)
        cdef Py_ssize_t i
        with nogil:
            for i in range(y.shape[0]):
                self.pack(i, NEGLIGIBLE)
                self.fill(y[i], side, False, out[i])
        return out.base

    def logarithm(self, y, double side):
        """The log of `evaluate`, accurate however small that is."""
        values = self.evaluate(y, side)
        small = (values < SMALL) & np.isfinite(y)
        cdef const double[:, :] points = y
        cdef double[:, ::1] out = np.log(values, out=np.full_like(values, np.nan), where=~small)
        cdef Py_ssize_t i
        for i in np.flatnonzero(small.any(axis=1)):
            with nogil:
                self.pack(i, 1e-280)
                self.fill(points[i], side, True, out[i])
        return out.base

    def choose(self, const Py_ssize_t[:] draws, const double[:, :] uniforms):
        """The mean and sd of the component that each uniform picks, and a uniform left over."""
        cdef double[:, :, ::1] out = np.empty((3, uniforms.shape[0], uniforms.shape[1]))
        cdef Py_ssize_t i, j, k, chosen
        cdef double rest, weight, share
        with nogil:
            for i in range(uniforms.shape[0]):
                for j in range(uniforms.shape[1]):
                    rest, chosen, share = uniforms[i, j], 0, 0.5
                    for k in range(self.weights.shape[2]):
                        weight = self.weights[i, draws[j], k]
                        if weight > 0:
                            chosen = k
                            if rest < weight:
                                share = rest / weight
                                break
                            rest -= weight
                    out[0, i, j] = self.means[i, draws[j], chosen]
                    out[1, i, j] = self.sds[i, draws[j], chosen]
                    out[2, i, j] = share
        return out.base


cdef class Table:
    """Piecewise polynomial distribution functions of `Mixtures`.

    With `levels` of shape (rows, m), it is accurate only where their quantiles lie.
    """

    cdef Panel* panels
    cdef Py_ssize_t size, capacity
    cdef Py_ssize_t[::1] first  # each row's first panel
    cdef const double[:, :] levels
    cdef bint everywhere, in_series
    cdef Series series

    def __init__(self, Mixtures mixtures, levels=None):
        cdef Py_ssize_t index, n_rows = mixtures.weights.shape[0]
        self.everywhere = levels is None
        if levels is not None:
            self.levels = levels
        self.series = Series(mixtures.scratch.shape[1])
        self.first = np.zeros(n_rows + 1, dtype=np.intp)
        with nogil:
            for index in range(n_rows):
                self.add_row(mixtures, index)
                self.first[index + 1] = self.size

    def __dealloc__(self):
        free(self.panels)

    cdef int add_row(self, Mixtures mixtures, Py_ssize_t index) except -1 nogil:
        cdef Node nodes[2 * MAX_STEPS + 1]
        cdef Row* row = &mixtures.row
        cdef double lowest = TABLE_TAIL, highest = TABLE_TAIL, floor = 1e-10
        cdef double centre = 0, unit = 0, reach
        cdef Py_ssize_t k, low = MAX_STEPS, high = MAX_STEPS
        if not self.everywhere:
            lowest = highest = 0.5
            for k in range(self.levels.shape[1]):
                lowest = min(lowest, self.levels[index, k])
                highest = min(highest, 1 - self.levels[index, k])
            floor = clamp(1e-5 * min(lowest, highest), NEGLIGIBLE, TOLERANCE)
        mixtures.pack(index, floor)

        # Averages that favour narrow components are not thrown by a vague one from the prior.
        for k in range(row.size):
            unit += row.weights[k] * row.inverse_sds[k]
            centre += row.weights[k] * row.inverse_sds[k] * row.means[k]
        centre, unit = centre / unit, 1 / unit
        self.in_series = row.size > BLOCK and (
            self.everywhere or min(lowest, highest) >= SERIES_TAIL)
        if self.in_series:
            self.series.absorb(row)
        cdef Nearby whole = Nearby(row[0], INFINITY, 0, 0, 0)
        self.place(&whole, centre, unit, &nodes[MAX_STEPS])
        reach = 3 * unit
        while low > 0 and nodes[low].below >= lowest:
            low -= 1
            self.place(&whole, centre - reach, unit, &nodes[low])
            reach *= growth(MAX_STEPS - low)
        reach = 3 * unit
        while high < 2 * MAX_STEPS and nodes[high].above >= highest:
            high += 1
            self.place(&whole, centre + reach, unit, &nodes[high])
            reach *= growth(high - MAX_STEPS)
        whole.reach = nodes[high].x - nodes[low].x
        for k in range(low, high):
            self.refine(whole, index, &nodes[k], &nodes[k + 1], unit)
        return 0

    cdef void place(self, const Nearby* nearby, double x, double unit, Node* node) noexcept nogil:
        if self.in_series:
            self.series.expand(nearby, x, unit, node)
        else:
            expand(&nearby.row, x, unit, node)

    cdef double allowed_error(self, Py_ssize_t index, const Node* a,
                              const Node* b) noexcept nogil:
        cdef double level, tail = INFINITY
        cdef Py_ssize_t k
        if self.everywhere:  # tighter in the tails, which a transform may stretch
            return TOLERANCE * sqrt(sqrt(max(min(a.below, b.above), TABLE_TAIL)))
        for k in range(self.levels.shape[1]):
            level = self.levels[index, k]
            if a.below <= level <= b.below or b.above <= 1 - level <= a.above:
                tail = min(tail, level, 1 - level)
        return INFINITY if tail == INFINITY else TOLERANCE * min(10 * tail, 1.0)

    cdef int refine(self, Nearby nearby, Py_ssize_t index, const Node* a, const Node* b,
                    double unit) except -1 nogil:
        """Append the panels between two nodes, halving until they are accurate."""
        cdef Panel panel
        cdef Node middle
        cdef double allowed = self.allowed_error(index, a, b), x = 0.5 * (a.x + b.x)
        cdef Py_ssize_t j
        if not join(a, b, unit, &panel) < min(allowed, 1.0):
            if panel.right[0] - panel.left[0] > allowed and a.x < x < b.x:
                if self.in_series:
                    self.series.narrow(&nearby, x, x - a.x)
                self.place(&nearby, x, unit, &middle)
                self.refine(nearby, index, a, &middle, unit)
                return self.refine(nearby, index, &middle, b, unit)
            for j in range(1, ORDER):  # so little mass that a straight line will do
                panel.left[j] = panel.right[j] = 0
        return self.append(&panel)

    cdef int append(self, const Panel* panel) except -1 nogil:
        cdef void* grown
        if self.size == self.capacity:
            grown = realloc(self.panels, (2 * self.size + 64) * sizeof(Panel))
            if grown == NULL:
                with gil:
                    raise MemoryError
            self.panels, self.capacity = <Panel*>grown, 2 * self.size + 64
        self.panels[self.size] = panel[0]
        self.size += 1
        return 0

    def edges(self):
        """Each row's nodes, with the last repeated as padding."""
        cdef double[:, ::1] out = np.empty((len(self.first) - 1, np.diff(self.first).max() + 1))
        cdef Py_ssize_t i, j
        for i in range(out.shape[0]):
            out[i, 0] = self.panels[self.first[i]].start
            for j in range(1, out.shape[1]):
                out[i, j] = self.panels[min(self.first[i] + j, self.first[i + 1]) - 1].stop
        return out.base

    def evaluate(self, const double[:, :] y):
        """The mass below y, the mass above and the density, stacked. Sorted y is fastest."""
        cdef double[:, :, ::1] out = np.empty((3, y.shape[0], y.shape[1]))
        cdef const Panel* panel
        cdef Py_ssize_t i, j, at
        cdef double width, value, slope
        with nogil:
            for i in range(y.shape[0]):
                at = self.first[i]
                for j in range(y.shape[1]):
                    while at > self.first[i] and y[i, j] < self.panels[at].start:
                        at -= 1
                    while at + 1 < self.first[i + 1] and y[i, j] >= self.panels[at].stop:
                        at += 1
                    panel = &self.panels[at]
                    if not panel.start <= y[i, j] < panel.stop:
                        value = y[i, j] >= panel.stop
                        out[0, i, j], out[1, i, j], out[2, i, j] = value, 1 - value, 0
                        continue
                    width = panel.stop - panel.start
                    value = interpolate(panel, (y[i, j] - panel.start) / width, &slope)
                    value = clamp(value, panel.left[0], panel.right[0])
                    out[0, i, j] = min(panel.offset + value, 1.0)
                    out[1, i, j] = max((1 - panel.offset) - value, 0.0)
                    out[2, i, j] = max(slope, 0.0) / width
        return out.base

    def quantiles(self, const double[:, :] levels):
        """For levels strictly between 0 and 1."""
        cdef double[:, ::1] out = np.empty((levels.shape[0], levels.shape[1]))
        cdef Py_ssize_t i, j, at
        with nogil:
            for i in range(levels.shape[0]):
                for j in range(levels.shape[1]):
                    if j == 0 or levels[i, j] < levels[i, j - 1]:
                        at = self.first[i]
                    while (at + 1 < self.first[i + 1]
                           and self.panels[at].right[0] < levels[i, j] - self.panels[at].offset):
                        at += 1
                    out[i, j] = invert(&self.panels[at], levels[i, j])
        return out.base


cdef inline double growth(Py_ssize_t step) noexcept nogil:
    """Steps double at first, then hurry, so that MAX_STEPS span every float."""
    return 2.0 if step < 16 else 16.0 if step < 32 else 1e17
