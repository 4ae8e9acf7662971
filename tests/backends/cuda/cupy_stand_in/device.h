// CUDA C for the host. It includes nothing, since every kernel is compiled with it.
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static __thread
#define __constant__ const
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

namespace host {
typedef unsigned long long Bits;
struct Three { unsigned x, y, z; };
struct Place { Three thread, block, threads, blocks; char *dynamic; };
extern "C" __thread Place place;
extern "C" void barrier(int line);
// The bits that lane `from` offers, or the caller's own if that is negative.
extern "C" Bits shuffle(unsigned mask, Bits offered, int from);
extern "C" int lane();
extern "C" float add_float(float *cell, float value);

template <typename T> struct Dynamic { operator T *() const { return (T *)place.dynamic; } };
template <typename To, typename From> To cast(From from) { union { From from; To to; Bits all; } u = {.all = 0}; u.from = from; return u.to; }
template <typename T> T shuffled(unsigned mask, T value, int from) { return cast<T>(shuffle(mask, cast<Bits>(value), from)); }
template <typename T, typename F> T update(T *cell, F next)
{
    T old = *cell, wanted;
    do wanted = next(old); while (!__atomic_compare_exchange(cell, &old, &wanted, false, 0, 0));
    return old;
}

// PTX's conversion to an integer. What NaN gives depends on the types, so here it is of no use.
template <typename T> void clamp(T &whole, double number)
{
    const T lowest = T(-1) < 0 ? T(1ULL << (8 * sizeof(T) - 1)) : 0, highest = ~lowest;
    whole = number != number ? 0x5a5a5a5a : number <= lowest ? lowest : number >= highest ? highest : T(number);
}

template <typename T> constexpr int size = sizeof(T);
template <typename T> constexpr int size<T *> = 0;
template <typename... A> int describe(void (*)(A...), int *sizes) { ((*sizes++ = size<A>), ...); return sizeof...(A); }
template <int... I> struct Indices { template <typename... A> static void run(void (*f)(A...), void **at) { f(*(A *)at[I]...); } };
template <typename... A> void run(void (*f)(A...), void **at) { Indices<__integer_pack(int(sizeof...(A)))...>::run(f, at); }
}

struct __align__(16) float4 { float x, y, z, w; };

#define threadIdx host::place.thread
#define blockIdx host::place.block
#define blockDim host::place.threads
#define gridDim host::place.blocks
#define __syncthreads() host::barrier(__LINE__)
#define __shfl_sync(mask, value, from) host::shuffled(mask, value, (from) % 32)
#define __shfl_up_sync(mask, value, by) host::shuffled(mask, value, host::lane() - int(by))
#define __shfl_down_sync(mask, value, by) host::shuffled(mask, value, host::lane() + (by) < 32 ? host::lane() + (by) : -1)

#define __uint_as_float(x) host::cast<float, unsigned>(x)
#define __int_as_float(x) host::cast<float, int>(x)
#define __float_as_uint(x) host::cast<unsigned, float>(x)
#define __longlong_as_double(x) host::cast<double, long long>(x)
#define __double_as_longlong(x) host::cast<long long, double>(x)
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __fmul_rn(a, b) (float(a) * float(b))
#define __dmul_rn(a, b) (double(a) * double(b))
#define __fdiv_rn(a, b) (float(a) / float(b))
#define __ddiv_rn(a, b) (double(a) / double(b))
#define __fdividef __fdiv_rn
#define __fsqrt_rn sqrtf
#define __expf expf
#define __sinf sinf
#define __cosf cosf

#define ONE(name) extern "C" float name##f(float); extern "C" double name(double);
#define TWO(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
ONE(sqrt) ONE(floor) ONE(ceil) ONE(trunc) ONE(rint) ONE(fabs) ONE(cbrt) ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log2)
ONE(log10) ONE(log1p) ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh) ONE(asinh)
ONE(acosh) ONE(atanh) ONE(erf) ONE(erfc) TWO(copysign) TWO(fmod) TWO(pow) TWO(atan2) TWO(hypot) TWO(fmin) TWO(fmax)
#undef ONE
#undef TWO
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
template <typename T> T min(T a, T b) { return a < b ? a : b; }
template <typename T> T max(T a, T b) { return a > b ? a : b; }

// NVRTC has compiled the same source, so these need not refuse the types that CUDA lacks.
template <typename T, typename V> T atomicAdd(T *cell, V v) { return __atomic_fetch_add(cell, v, 0); }
template <typename V> double atomicAdd(double *cell, V v) { return host::update(cell, [=](double old) { return old + v; }); }
template <typename V> float atomicAdd(float *cell, V v) { return host::add_float(cell, v); }
template <typename T, typename V> T atomicMin(T *cell, V v) { return host::update(cell, [=](T old) { return min<T>(old, v); }); }
template <typename T, typename V> T atomicMax(T *cell, V v) { return host::update(cell, [=](T old) { return max<T>(old, v); }); }
template <typename T, typename V> T atomicCAS(T *cell, V expected, T v) { return __sync_val_compare_and_swap(cell, expected, v); }
#define atomicAnd(cell, v) __atomic_fetch_and(cell, v, 0)
#define atomicOr(cell, v) __atomic_fetch_or(cell, v, 0)
#define atomicXor(cell, v) __atomic_fetch_xor(cell, v, 0)
#define atomicExch(cell, v) __atomic_exchange_n(cell, v, 0)
