// The element types, and conversions between them. No CUDA header is needed, which keeps compiling short.

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

#ifdef __CUDACC_RTC__
#define UNROLL _Pragma("unroll")

inline float half_to_float(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

inline u16 float_to_half(float value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

// Any byte but 0 is true, since a tensor of bytes can be viewed as one of bools.
struct Boolean {
    u8 bits;
};
struct Half {
    u16 bits;
};
struct BFloat {
    u16 bits;
};
template <class Real> struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};
using Complex64 = Complex<float>;
using Complex128 = Complex<double>;

template <class A, class B> struct Same {
    static constexpr bool value = false;
};
template <class A> struct Same<A, A> {
    static constexpr bool value = true;
};
template <bool first, class A, class B> struct Choice {
    using Type = A;
};
template <class A, class B> struct Choice<false, A, B> {
    using Type = B;
};

#define SAME(A, B) (Same<A, B>::value)
#define IS_FLOAT(V) (SAME(V, float) || SAME(V, double))
#define IS_COMPLEX(V) (SAME(V, Complex64) || SAME(V, Complex128))
#define IS_INTEGER(V) (SAME(V, i8) || SAME(V, u8) || SAME(V, i16) || SAME(V, i32) || SAME(V, i64))

// At least as wide as V and as an int, so that arithmetic in it wraps around and is never undefined.
template <class V> using Unsigned = typename Choice<sizeof(V) == 8, u64, u32>::Type;

template <class To, class From> To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From));
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

// An element as the value that arithmetic is done on.
template <class Stored> Stored widen(Stored element) { return element; }
inline bool widen(Boolean element) { return element.bits != 0; }
inline float widen(Half element) { return half_to_float(element.bits); }
inline float widen(BFloat element) { return bit_cast<float>(u32(element.bits) << 16); }

template <class Stored> using ValueOf = decltype(widen(Stored{}));

// A value as an element of any type, by the rules of the kernel `copy`.
template <class Stored, class V> Stored narrow(V value) {
    if constexpr (IS_COMPLEX(Stored)) {
        using Real = decltype(Stored::re);
        if constexpr (IS_COMPLEX(V))
            return {Real(value.re), Real(value.im)};
        else
            return {Real(value), 0};
    } else if constexpr (IS_COMPLEX(V)) {
        if constexpr (SAME(Stored, Boolean))
            return {value.re != 0 || value.im != 0};
        else
            return narrow<Stored>(value.re);
    } else if constexpr (SAME(Stored, Boolean)) {
        return {value != V(0)};
    } else if constexpr (SAME(Stored, Half)) {
        return {float_to_half(float(value))};
    } else if constexpr (SAME(Stored, BFloat)) {
        const u32 bits = bit_cast<u32>(float(value));
        return {u16(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
    } else if constexpr (IS_FLOAT(V) && sizeof(Stored) < 4) {
        return Stored(i32(value)); // so that -1.0 wraps to 255, as it does on the host
    } else {
        return Stored(value);
    }
}

template <class V> V infinity() { return V(bit_cast<float>(0x7f800000u)); }

template <class V> V highest() {
    if constexpr (IS_FLOAT(V))
        return infinity<V>();
    else if constexpr (SAME(V, bool) || SAME(V, u8))
        return V(255);
    else
        return V(~0ull >> (65 - 8 * sizeof(V)));
}

template <class V> V lowest() {
    if constexpr (IS_FLOAT(V))
        return -infinity<V>();
    else if constexpr (SAME(V, bool) || SAME(V, u8))
        return V(0);
    else
        return V(-highest<V>() - 1);
}
