from cpython.pycapsule cimport PyCapsule_GetPointer

# These loops work on the densities of all rows under a few atoms, laid out as [atom, row].
# `width` is the number of rows n, padded to a multiple of GRAIN.
cdef enum:
    GRAIN = 64


cdef struct AtomLoops:
    # log_f[i] += log N(x[i]; mean, variance), without the 2π, where x[i] is observed
    void (*add_normal)(const double* x, Py_ssize_t n, double mean, double variance,
                       float* log_f) noexcept nogil
    # From log densities to densities, scaled so that each row's largest is 1
    void (*exponentiate)(float* f, Py_ssize_t n_atoms, Py_ssize_t width) noexcept nogil
    # totals[i] = Σ_k weights[k] · f[k, i]
    void (*mix)(const float* f, const double* weights, Py_ssize_t n_atoms, Py_ssize_t width,
                float* totals) noexcept nogil
    # moved[i] = totals[i] + amount · (gaining[i] - losing[i]); returns Σ log(moved / totals)
    double (*transfer)(const float* gaining, const float* losing, float amount,
                       const float* totals, Py_ssize_t width, float* moved) noexcept nogil
    # labels[i] = the first k at which Σ weights · f[:, i] passes targets[i]
    void (*invert)(const float* f, const double* weights, Py_ssize_t n_atoms, Py_ssize_t width,
                   const float* targets, int* labels) noexcept nogil


cdef inline AtomLoops* atom_loops() except NULL:
    from bnpreg._samplers.loops import load
    return <AtomLoops*>PyCapsule_GetPointer(load("atoms").table, NULL)
