from bnpreg._samplers.loops.clusters cimport NormalPrior
from bnpreg._samplers.urn.factors cimport Similarity


cdef class QuadraticSimilarity(Similarity):
    cdef str name
    cdef Py_ssize_t width  # the padded number of columns
    cdef double[:, ::1] counted  # as given, unless an expert keeps latent cells here


cdef class NormalSimilarity(QuadraticSimilarity):
    cdef float[:, ::1] settings
    cdef NormalPrior prior


cdef class LearnedSimilarity(NormalSimilarity):
    cdef double[::1] logits
    cdef double[::1] momentum
    cdef double[::1] mean_square
    cdef double[::1] gradient
    cdef double[::1] row
    cdef int[::1] slots
