from cpython.pycapsule cimport PyCapsule_GetPointer


# How a stick's fraction V depends on an index t and a parameter c.
cdef enum Shape:
    LOGIT  # c + (1 - c) / (1 + exp(-t))
    PROBIT  # Φ(t)
    COPULA  # 1 - Φ(-t)^(1 / c)
    BELL  # c exp(-t)
    BALL  # c if t < 1, else 0


# Every length n is a multiple of GRAIN, except that of `log_product`.
cdef struct StickLoops:
    # v = V, rest = 1 - V and, for the first three shapes, slope = dV/dt
    void (*fractions)(Shape shape, double c, const double* index, Py_ssize_t n,
                      double* v, double* rest, double* slope) noexcept nogil
    # Σ log(v odds + rest); turns slope, unless it is NULL, into each term's derivative
    double (*log_mixture)(const double* v, const double* rest, const double* odds,
                          Py_ssize_t n, double* slope) noexcept nogil
    # Σ stops log v + passes log rest; turns slope into each term's derivative
    double (*log_binomial)(const double* v, const double* rest, const double* stops,
                           const double* passes, Py_ssize_t n, double* slope) noexcept nogil
    # With z_a = score · columns[a]: gradient[a] = Σ z_a, and gram[a * m + b] = Σ z_a z_b, b <= a
    void (*information)(const double** columns, Py_ssize_t m, const double* score, Py_ssize_t n,
                        double* gradient, double* gram) noexcept nogil
    # out = base + Σ_a coef[a] · columns[a]
    void (*combine)(const double* base, const double** columns, const double* coef,
                    Py_ssize_t m, Py_ssize_t n, double* out) noexcept nogil
    # out = base + Σ_j precisions[j] (columns[j * stride + i] - centre[j])²; base may be NULL
    void (*distances)(const double* base, const double* columns, Py_ssize_t stride,
                      const double* centre, const double* precisions, Py_ssize_t d,
                      Py_ssize_t n, double* out) noexcept nogil
    # For a tile: top = max_k log_f[k * TILE + i], and out[k * stride + i] = exp(log_f - top),
    # but at least 1e-100
    void (*exponentiate)(const double* log_f, Py_ssize_t n_components, Py_ssize_t n, double* top,
                         double* out, Py_ssize_t stride) noexcept nogil
    # For a tile, which it overwrites: out = log Σ_k exp(log_f[k * TILE + i])
    void (*log_sum)(double* log_f, Py_ssize_t n_components, Py_ssize_t n,
                    double* out) noexcept nogil
    # odds = f / mixture, then mixture = v f + rest · mixture; odds may be f itself
    void (*fold)(const double* v, const double* rest, const double* f, Py_ssize_t n,
                 double* mixture, double* odds) noexcept nogil
    # out = log(values), which may be the same array
    void (*logs)(const double* values, Py_ssize_t n, double* out) noexcept nogil
    # Σ log(values), for positive normal numbers
    double (*log_product)(const double* values, Py_ssize_t n) noexcept nogil
    # The number of i with first[i] < second[i]
    double (*count_below)(const double* first, const double* second, Py_ssize_t n) noexcept nogil
    # out[i] += Σ amounts[k] over the k with distances[k * stride + i] < limit[i]
    void (*add_nearer)(const double* distances, Py_ssize_t stride, const double* amounts,
                       Py_ssize_t count, const double* limit, Py_ssize_t n,
                       double* out) noexcept nogil


cdef inline StickLoops* stick_loops() except NULL:
    from bnpreg._samplers.loops import load
    return <StickLoops*>PyCapsule_GetPointer(load("sticks").table, NULL)
