# A fast Gauss transform: normals of like mean and width become one Hermite series.
#
# In the units of a reference normal, let a component have mean d and variance 1 + v. Its
# distribution function is Φ(z) − φ(z) Σ_{n ≥ 1} μ_n He_{n−1}(z), where μ_0 = 1, μ_1 = d and
# (n + 1) μ_{n+1} = d μ_n + v μ_{n−1}. The μ_n of a bucket of components add up. Buckets keep
# |d| ≤ 1/2 and |v| < 0.24, for an error of 3e-6 at worst; it is absolute, not relative.

cdef enum:
    TERMS = 16
    FEWEST_MEMBERS = 5  # a series costs about as much to evaluate as this many normals


cdef struct Bucket:
    double moments[TERMS]


# The loose components within `reach` of a panel's middle, and the weight of those on each side.
cdef struct Nearby:
    Row row
    double reach, below, above
    Py_ssize_t stored  # how much of the series' store this and the wider selections fill


cdef inline double reference_precision(double inverse_sd) noexcept nogil:
    """Just below the middle of the class that shares an exponent and two bits of mantissa."""
    cdef uint64_t bits
    memcpy(&bits, &inverse_sd, 8)
    bits = (bits >> 50 << 50) | (<uint64_t>7 << 46)
    memcpy(&inverse_sd, &bits, 8)
    return inverse_sd


cdef inline double nearest_whole(double x) noexcept nogil:
    return (x + 6755399441055744.0) - 6755399441055744.0


cdef Py_ssize_t select_near(const Row* row, Node* node, double reach, int* near) noexcept nogil:
    """List the components within `reach` and 7 sds of a node; add the others to its tails."""
    cdef double below[BLOCK]
    cdef double above[BLOCK]
    cdef int64_t is_near[BLOCK]
    cdef double z, limit, weight, x = node.x
    cdef Py_ssize_t start = 0, count = 0, i, used = min(<Py_ssize_t>BLOCK, row.size)
    for i in range(used):
        below[i] = above[i] = 0
    while start < row.size:
        for i in range(min(used, row.size - start)):
            z = (x - row.means[start + i]) * row.inverse_sds[start + i]
            weight, limit = row.weights[start + i], 7 + reach * row.inverse_sds[start + i]
            below[i] += weight if z >= limit else 0.0
            above[i] += weight if z <= -limit else 0.0
            is_near[i] = 1 if fabs(z) < limit else 0
        for i in range(min(used, row.size - start)):
            near[count] = start + i
            count += is_near[i]
        start += BLOCK
    node.below += add_up(below, used)
    node.above += add_up(above, used)
    return count


@cython.final
cdef class Series:
    """The series that stand in for the crowded components of one row."""

    cdef Row references  # of the buckets, with their total weights
    cdef double[:, ::1] scratch
    cdef double[:, ::1] store  # a stack of ever nearer selections of the other components
    cdef double[:, ::1] buckets  # one `Bucket` per row, and a spare one
    cdef int[::1] slots, owners, counts
    cdef uint64_t[::1] keys

    def __init__(self, Py_ssize_t n_components):
        cdef Py_ssize_t most = n_components // FEWEST_MEMBERS + LANES
        self.scratch = np.empty((3, most + LANES))
        self.references = Row(0, &self.scratch[0, 0], &self.scratch[1, 0], &self.scratch[2, 0])
        self.store = np.empty((3, 4 * (n_components + LANES)))
        self.buckets = np.empty((most, sizeof(Bucket) // sizeof(double)))
        self.slots = np.empty(4 * n_components + 16, dtype=np.intc)
        self.owners, self.counts = np.empty((2, n_components), dtype=np.intc)
        self.keys = np.empty(n_components, dtype=np.uint64)

    cdef void group(self, const Row* row) noexcept nogil:
        """Give each component the first of its bucket as owner, who counts the members."""
        cdef uint64_t* keys = &self.keys[0]
        cdef int* slots = &self.slots[0]
        cdef uint64_t width, cell
        cdef double precision, shifted
        cdef Py_ssize_t k, at, bits = 4
        for k in range(row.size):
            precision = reference_precision(row.inverse_sds[k])
            shifted = row.means[k] * precision + 6755399441055744.0  # the cell is in the low bits
            memcpy(&width, &precision, 8)
            memcpy(&cell, &shifted, 8)
            keys[k] = width ^ (cell << 14 >> 14)
        while 1 << bits < 2 * row.size:
            bits += 1
        memset(slots, -1, sizeof(int) << bits)
        for k in range(row.size):
            at = ((keys[k] ^ keys[k] >> 32) * <uint64_t>0x9E3779B97F4A7C15ULL) >> (64 - bits)
            while slots[at] >= 0 and keys[slots[at]] != keys[k]:
                at = (at + 1) & ((1 << bits) - 1)
            slots[at] = k if slots[at] < 0 else slots[at]
            self.owners[k], self.counts[k] = slots[at], 0
            self.counts[slots[at]] += 1

    cdef void absorb(self, Row* row) noexcept nogil:
        """Move the components of crowded buckets out of `row`."""
        cdef double moments[TERMS][BLOCK]
        cdef double offsets[BLOCK]
        cdef double excess[BLOCK]
        cdef Bucket* buckets = <Bucket*>&self.buckets[0, 0]
        cdef Bucket* bucket
        cdef double precision, ratio
        cdef Row* references = &self.references
        cdef Py_ssize_t start = 0, kept = 0, size = 0, used, i, k, n
        self.group(row)
        # From here an owner's count is the number of its bucket, where 0 is the spare one.
        for k in range(row.size):
            if self.counts[k] < FEWEST_MEMBERS:
                self.counts[k] = 0
                continue
            precision = references.inverse_sds[size] = reference_precision(row.inverse_sds[k])
            references.means[size] = nearest_whole(row.means[k] * precision) / precision
            self.counts[k] = size = size + 1
        memset(buckets, 0, (size + LANES) * sizeof(Bucket))  # with those of the padding

        while start < row.size:
            used = min(<Py_ssize_t>BLOCK, row.size - start)
            for i in range(used):
                precision = reference_precision(row.inverse_sds[start + i])
                ratio = precision / row.inverse_sds[start + i]
                offsets[i] = row.means[start + i] * precision
                offsets[i] -= nearest_whole(offsets[i])
                excess[i] = ratio * ratio - 1
                moments[0][i] = row.weights[start + i]
                moments[1][i] = moments[0][i] * offsets[i]
            for i in range(used):
                for n in range(1, TERMS - 1):
                    moments[n + 1][i] = (1.0 / (n + 1)) * (
                        offsets[i] * moments[n][i] + excess[i] * moments[n - 1][i])
            for i in range(used):
                k = start + i
                bucket = &buckets[self.counts[self.owners[k]]]
                for n in range(TERMS):
                    bucket.moments[n] += moments[n][i]
                row.weights[kept], row.means[kept] = row.weights[k], row.means[k]
                row.inverse_sds[kept] = row.inverse_sds[k]
                kept += bucket == buckets
            start += BLOCK
        row.size = kept
        pad(row)

        for k in range(size):
            references.weights[k] = buckets[k + 1].moments[0]
        references.size = size
        pad(references)

    cdef Nearby select(self, const Nearby* wider, double x, double reach) noexcept nogil:
        cdef const Row* row = &wider.row
        cdef Py_ssize_t k, at = wider.stored
        cdef int* near = &self.slots[0]
        cdef Node far
        far.x, far.below, far.above = x, wider.below, wider.above
        cdef Row chosen = Row(select_near(row, &far, reach, near),
                              &self.store[0, at], &self.store[1, at], &self.store[2, at])
        for k in range(chosen.size):
            chosen.weights[k], chosen.means[k] = row.weights[near[k]], row.means[near[k]]
            chosen.inverse_sds[k] = row.inverse_sds[near[k]]
        pad(&chosen)
        return Nearby(chosen, reach, far.below, far.above, at + chosen.size)

    cdef void narrow(self, Nearby* nearby, double x, double reach) noexcept nogil:
        """Spare the nodes of a panel from searching all, if it is worth while and there is room."""
        if 6 * reach < nearby.reach and nearby.stored + 2 * nearby.row.size < self.store.shape[1]:
            nearby[0] = self.select(nearby, x, reach)

    cdef void expand(self, const Nearby* nearby, double x, double unit, Node* node) noexcept nogil:
        """Like `expand`, for the series and the components that `absorb` left."""
        cdef Nearby here = self.select(nearby, x, 0)
        cdef int* near = &self.slots[0]
        expand(&here.row, x, unit, node)
        self.add_buckets(near, select_near(&self.references, node, 0, near), unit, node)
        node.below = max(node.below + here.below, 0.0)
        node.above = max(node.above + here.above, 0.0)

    cdef void add_buckets(self, const int* chosen, Py_ssize_t size, double unit,
                          Node* node) noexcept nogil:
        cdef double c[TERMS][BLOCK]
        cdef double hermite[TERMS + ORDER - 2][BLOCK]  # times exp(−z² / 2)
        cdef double z[BLOCK]
        cdef double step[BLOCK]
        cdef double factor[BLOCK]
        cdef double below[BLOCK]
        cdef double above[BLOCK]
        cdef const Bucket* buckets = <Bucket*>&self.buckets[1, 0]
        cdef double tail, total
        cdef Py_ssize_t start = 0, used, i, k, n
        while start < size:
            used = min(<Py_ssize_t>BLOCK, size - start)
            for i in range(used):
                k = chosen[start + i]
                z[i] = (node.x - self.references.means[k]) * self.references.inverse_sds[k]
                step[i] = -unit * self.references.inverse_sds[k]
                for n in range(TERMS):
                    c[n][i] = buckets[k].moments[n]
            while used % LANES:
                z[used] = step[used] = 0
                for n in range(TERMS):
                    c[n][used] = 0
                used += 1
            for i in range(used):
                hermite[0][i] = vector_exp(-0.5 * z[i] * z[i])
                hermite[1][i] = z[i] * hermite[0][i]
            for n in range(1, TERMS + ORDER - 3):
                for i in range(used):
                    hermite[n + 1][i] = z[i] * hermite[n][i] - n * hermite[n - 1][i]
            for i in range(used):
                total = 0
                for n in range(1, TERMS):
                    total += c[n][i] * hermite[n - 1][i]
                tail = c[0][i] * hermite[0][i] * mills(fabs(z[i]))
                below[i] = (tail if z[i] < 0 else c[0][i] - tail) - PEAK * total
                above[i] = (c[0][i] - tail if z[i] < 0 else tail) + PEAK * total
                factor[i] = -PEAK
            node.below += add_up(below, used)
            node.above += add_up(above, used)
            for k in range(1, ORDER):
                for i in range(used):
                    total = 0
                    for n in range(TERMS):
                        total += c[n][i] * hermite[n + k - 1][i]
                    factor[i] *= step[i]
                    below[i] = factor[i] * total
                node.derivatives[k] += add_up(below, used)
            start += BLOCK
