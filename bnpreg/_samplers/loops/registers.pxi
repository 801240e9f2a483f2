# One vector register as a number, for loops so short that the compiler would unroll them
# instead of vectorising. Arithmetic is lane by lane, and a scalar operand is broadcast.

cdef extern from *:
    """
    typedef float Singles __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
    typedef double Quad __attribute__((vector_size(32), aligned(8), may_alias));
    #define zero_quad() ((Quad){0, 0, 0, 0})
    #define quad_sum(q) (((q)[0] + (q)[2]) + ((q)[1] + (q)[3]))
    #define load_quad(source) (*(const Quad*)(source))
    #define store_quad(target, q) (*(Quad*)(target) = (q))
    #define load(source) (*(const Singles*)(source))
    #define store(target, value) (*(Singles*)(target) = (value))
    typedef long long Bits __attribute__((vector_size(VECTOR_BYTES)));
    static inline int any_beyond(Singles a, float limit) {
        Bits mask = (Bits)(a * a > limit * limit);
        long long any = 0;
        for (int i = 0; i < VECTOR_BYTES / 8; i++) any |= mask[i];
        return any != 0;
    }
    #define filled(value) ((Singles){0} + (float)(value))
    #define SINGLES (VECTOR_BYTES / 4)
    #define larger(a, b) ({ \\
        __typeof__((a) > (b)) mask = (a) > (b); \\
        (Singles)(((__typeof__(mask))(a) & mask) | ((__typeof__(mask))(b) & ~mask)); })
    """
    ctypedef float Singles
    enum: SINGLES  # lanes in a register
    Singles filled(float value) noexcept nogil
    Singles larger(Singles a, Singles b) noexcept nogil
    bint any_beyond(Singles a, float limit) noexcept nogil  # in absolute value
    Singles load(const float* source) noexcept nogil
    void store(float* target, Singles value) noexcept nogil

    ctypedef double Quad  # four doubles, whatever the register
    Quad zero_quad() noexcept nogil
    double quad_sum(Quad q) noexcept nogil
    Quad load_quad(const double* source) noexcept nogil
    void store_quad(double* target, Quad q) noexcept nogil
