// What NVRTC provides to a kernel, for a host compiler. It includes nothing, which keeps compiling short.

#define __global__
#define __launch_bounds__(threads)
#define __shared__ static // blocks run one after another
#define UNROLL
#define memcpy __builtin_memcpy

struct Coordinate {
    unsigned x;
};
extern "C" Coordinate threadIdx, blockIdx;
extern "C" void __syncthreads();

inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }

// Only one thread runs at a time.
template <class V> V atomicAdd(V *address, V value) {
    const V old = *address;
    *address = old + value;
    return old;
}

// As the hardware's does, this one flushes denormals.
inline float atomicAdd(float *address, float value) {
    const auto flushed = [](float x) { return __builtin_fabsf(x) < __FLT_MIN__ ? 0 * x : x; };
    const float old = *address;
    *address = flushed(flushed(old) + flushed(value));
    return old;
}

inline unsigned atomicCAS(unsigned *address, unsigned expected, unsigned wanted) {
    return __sync_val_compare_and_swap(address, expected, wanted);
}

inline float frexp(float x, int *exponent) { return __builtin_frexpf(x, exponent); }
inline double frexp(double x, int *exponent) { return __builtin_frexp(x, exponent); }

#define HOST_UNARY(name)                                          \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
#define HOST_BINARY(name)                                                     \
    inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
    inline double name(double a, double b) { return __builtin_##name(a, b); }

// clang-format off
HOST_UNARY(fabs) HOST_UNARY(floor) HOST_UNARY(ceil) HOST_UNARY(trunc) HOST_UNARY(rint) HOST_UNARY(sqrt) HOST_UNARY(exp)
HOST_UNARY(exp2) HOST_UNARY(expm1) HOST_UNARY(log) HOST_UNARY(log2) HOST_UNARY(log10) HOST_UNARY(log1p) HOST_UNARY(sin)
HOST_UNARY(cos) HOST_UNARY(tan) HOST_UNARY(asin) HOST_UNARY(acos) HOST_UNARY(atan) HOST_UNARY(sinh) HOST_UNARY(cosh)
HOST_UNARY(tanh) HOST_UNARY(asinh) HOST_UNARY(acosh) HOST_UNARY(atanh) HOST_UNARY(erf) HOST_UNARY(erfc)
HOST_UNARY(lgamma) HOST_BINARY(pow) HOST_BINARY(atan2) HOST_BINARY(hypot) HOST_BINARY(copysign) HOST_BINARY(fmod)

template <class V> V rsqrt(V x) { return 1 / sqrt(x); }
// clang-format on
template <class V> V sinpi(V x) { return V(__builtin_sinl(x * 3.14159265358979323846264338327950288L)); }
template <class V> V cospi(V x) { return V(__builtin_cosl(x * 3.14159265358979323846264338327950288L)); }
