"""Inner loops called again and again from C, for loops.py to time."""

import numpy as np

from bnpreg._samplers.loops.atoms cimport AtomLoops, atom_loops
from bnpreg._samplers.loops.clusters cimport LANES, ClusterLoops, Table, cluster_loops
from bnpreg._samplers.loops.softmax cimport PARTIALS, SoftmaxLoops, softmax_loops
from bnpreg._samplers.loops.tiles cimport TILE, TileLoops, tile_loops


cdef extern from *:
    """
    typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
    """
    ctypedef double doubles
    enum: VECTOR_BYTES

cdef enum:
    CHAINS = 12  # enough independent sums to hide the latency of each

ROWS = TILE
PEAK_OPERATIONS = 2 * CHAINS * VECTOR_BYTES // 8


def multiply_add(Py_ssize_t repeats):
    """Nothing but multiply-adds on registers."""
    cdef double[::1] memory = aligned(np.linspace(0.1, 0.9, (CHAINS + 2) * 8))
    cdef doubles* values = <doubles*>&memory[0]
    cdef doubles sums[CHAINS]
    cdef doubles factor = values[CHAINS], term = values[CHAINS + 1]
    cdef Py_ssize_t k, _repeat
    for k in range(CHAINS):
        sums[k] = values[k]
    for _repeat in range(repeats):
        for k in range(CHAINS):
            sums[k] = sums[k] * factor + term
    for k in range(CHAINS):
        values[k] = sums[k]


def softmax(str name, Py_ssize_t K, Py_ssize_t d, Py_ssize_t repeats):
    cdef SoftmaxLoops* loops = softmax_loops()
    cdef float[::1] coef = uniform(d * K, "f"), features = uniform(d * TILE, "f")
    cdef float[::1] tile = uniform(K * TILE, "f"), likelihood = uniform(K * TILE, "f")
    cdef float[::1] sums = uniform(d * K * PARTIALS, "f")
    cdef Py_ssize_t _repeat
    if name == "project":
        for _repeat in range(repeats):
            loops.project(&coef[0], &features[0], TILE, d, K, TILE, &tile[0])
    elif name == "accumulate":
        for _repeat in range(repeats):
            loops.accumulate(&tile[0], &features[0], TILE, d, K, TILE, &sums[0])
    else:
        for _repeat in range(repeats):
            loops.contrast(&tile[0], &likelihood[0], K, TILE)


def tiles(str name, Py_ssize_t K, Py_ssize_t d, Py_ssize_t repeats):
    cdef TileLoops* loops = tile_loops()
    cdef double[::1] coef = uniform(d * d, "d"), features = uniform(d * TILE, "d")
    cdef double[::1] tile = uniform(K * TILE, "d"), y = uniform(TILE, "d")
    cdef int labels[TILE]
    cdef Py_ssize_t _repeat
    if name == "linear":
        for _repeat in range(repeats):
            loops.linear(&coef[0], 1, &features[0], TILE, d, TILE, &tile[0])
    elif name == "add_normal":
        for _repeat in range(repeats):
            loops.add_normal(&y[0], &features[0], 1.0, TILE, &tile[0])
    elif name == "add_gram":
        for _repeat in range(repeats):
            loops.add_gram(&features[0], TILE, d, &coef[0])
    else:
        for _repeat in range(repeats):
            loops.draw_labels(&tile[0], K, &y[0], TILE, labels)


def clusters(str name, Py_ssize_t K, Py_ssize_t d, Py_ssize_t repeats):
    """One row against K clusters."""
    cdef ClusterLoops* loops = cluster_loops()
    cdef float[::1] terms = uniform((3 * d + 2) * K, "f"), room = uniform(3 * K, "f")
    cdef float[::1] log_w = uniform(K, "f")
    cdef double[::1] x = uniform(d, "d"), matrix = uniform(d * d, "d"), image = uniform(d, "d")
    cdef Table table = Table(&terms[0], 3 * d + 2)
    cdef Py_ssize_t _repeat, n_blocks = K // LANES
    if name == "add_quadratics":
        for _repeat in range(repeats):
            loops.add_quadratics(&x[0], d, table, n_blocks, &log_w[0])
    elif name == "add_regressions":
        for _repeat in range(repeats):
            loops.add_regressions(&x[0], d, 0, table, table, n_blocks, &room[0], &log_w[0])
    elif name == "exponentiate":
        for _repeat in range(repeats):
            loops.exponentiate(&log_w[0], n_blocks, &room[0], &room[K])
    elif name == "product":
        for _repeat in range(repeats):
            loops.product(&matrix[0], &x[0], d, &image[0])
    else:
        for _repeat in range(repeats):
            loops.add_outer(&matrix[0], &x[0], 1e-3, d)


def atoms(str name, Py_ssize_t n, Py_ssize_t repeats):
    cdef AtomLoops* loops = atom_loops()
    cdef double[::1] x = uniform(n, "d")
    cdef float[::1] f = uniform(4 * n, "f")
    cdef Py_ssize_t _repeat
    if name == "add_normal":
        for _repeat in range(repeats):
            loops.add_normal(&x[0], n, 0, 1, &f[0])
    else:
        for _repeat in range(repeats):
            loops.transfer(&f[0], &f[n], 0.1, &f[2 * n], n, &f[3 * n])


def uniform(size, dtype):
    return aligned(np.random.default_rng(0).random(size, dtype))


def aligned(values):
    """A copy that starts on a cache line."""
    room = np.empty(len(values) + 16, values.dtype)
    copy = room[-room.ctypes.data % 64 // room.itemsize:][:len(values)]
    copy[:] = values
    return copy
