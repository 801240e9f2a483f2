from cpython.pycapsule cimport PyCapsule_GetPointer

# Rows with missing cells each have their own pattern, so their loop runs across components,
# LANES at a time and innermost in memory.
cdef enum:
    LANES = 8


cdef struct MultinormalLoops:
    # out[i] = peak - |root · (v_i - mean)|² / 2 over a tile, where v_i[j] = columns[j * TILE + i],
    # root is lower triangular and offset = root · mean
    void (*log_density)(const double* root, const double* offset, double peak,
                        const double* columns, Py_ssize_t d, Py_ssize_t width,
                        double* out) noexcept nogil
    # `order` lists the row's m missing cells, then its observed ones. With z = row - mean, and
    # zero where missing, the lower triangle of `work` is set to the (m + 1) × (m + 1) matrix
    #     P_MM      .
    #     (P z)_M   zᵀ P z
    # and its first `n_eliminated` cells are integrated out: the rest becomes their Schur
    # complement, with their log determinant added to the corner. `z` is scratch.
    void (*eliminate)(const double* precision, const double* mean, const double* row,
                      const int* order, Py_ssize_t d, Py_ssize_t m, Py_ssize_t n_eliminated,
                      double* z, double* work) noexcept nogil


cdef inline MultinormalLoops* multinormal_loops() except NULL:
    from bnpreg._samplers.loops import load
    return <MultinormalLoops*>PyCapsule_GetPointer(load("multinormal").table, NULL)
