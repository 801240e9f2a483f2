from cpython.pycapsule cimport PyCapsule_GetPointer

# Linear algebra on K small problems at once, K a multiple of 4 and innermost in memory:
# matrices are d × d × K, of which only lower triangles are read, and vectors d × K.

cdef struct BatchedLoops:
    # Overwrite each matrix with L, where L Lᵀ is the matrix; the diagonal holds 1 / L_ii.
    void (*cholesky)(double* matrices, Py_ssize_t d, Py_ssize_t K) noexcept nogil
    # Overwrite each vector with L⁻¹ vector, or with L⁻ᵀ vector.
    void (*solve_lower)(const double* factors, double* vectors, Py_ssize_t d,
                        Py_ssize_t K) noexcept nogil
    void (*solve_upper)(const double* factors, double* vectors, Py_ssize_t d,
                        Py_ssize_t K) noexcept nogil


cdef inline BatchedLoops* batched_loops() except NULL:
    from bnpreg._samplers.loops import load
    return <BatchedLoops*>PyCapsule_GetPointer(load("batched").table, NULL)
