"""CUDA C device functions that generated kernels call: group operations, halves, and an exact atomic addition."""

GROUP_CELLS_BYTES = 512

GROUP_CELLS = "__shared__ unsigned long long warp_totals[32], running_totals[32];"

GROUP_OPERATIONS = """\
struct Sum { template <typename T> static __device__ T of(T a, T b) { return a + b; } };
struct Min { template <typename T> static __device__ T of(T a, T b) { return a < b || a != a ? a : b; } };
struct Max { template <typename T> static __device__ T of(T a, T b) { return a > b || a != a ? a : b; } };

// Each lane gets the result for the lanes up to its own. Values move only upwards, so none comes from a missing lane.
// With ONLY_LAST, only lane LANES - 1 must be right, and if that ends a power of two it needs none of the tests.
template <typename Op, int LANES, bool ONLY_LAST, typename T>
__device__ __forceinline__ T warp_scan(unsigned mask, T value)
{
    #pragma unroll
    for (unsigned step = 1; (int)step < LANES; step *= 2) {
        const T below = __shfl_up_sync(mask, value, step);
        if ((ONLY_LAST && (LANES & (LANES - 1)) == 0) || threadIdx.x % 32 >= step) value = Op::of(below, value);
    }
    return value;
}

// A group of N items is one row of threads, whose last warp may be partial. The two arrays of cells are each written
// on the other side of a barrier from where they are read, so one call may follow another at once.
template <typename Op, int N, bool RUNNING, typename T>
__device__ __forceinline__ T over_group(T value)
{
    const int WARPS = (N + 31) / 32;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const unsigned mask = warp < WARPS - 1 ? 0xffffffffu : 0xffffffffu >> (32 * WARPS - N);
    value = warp_scan<Op, (N < 32 ? N : 32), (!RUNNING && (N < 32 || N % 32 == 0))>(mask, value);
    if (WARPS == 1) {
        __syncthreads();
        return RUNNING ? value : __shfl_sync(mask, value, (N - 1) % 32);
    }
    T *const totals = (T *)warp_totals, *const running = (T *)running_totals;
    if (lane == 31 || threadIdx.x == N - 1) totals[warp] = value;
    __syncthreads();
    if (warp == 0) running[lane] = warp_scan<Op, WARPS, !RUNNING>(0xffffffffu, totals[lane < WARPS ? lane : 0]);
    __syncthreads();
    return !RUNNING ? running[WARPS - 1] : warp == 0 ? value : Op::of(running[warp - 1], value);
}"""

VECTOR = "template <typename T, int N> struct __align__(sizeof(T) * N) Vector { T elements[N]; };"

CLAIM_RECORD = """\
// Items compete in device memory. Only the winner writes to the report, which may lie across the bus.
static __device__ __forceinline__ unsigned claim_record(unsigned *cell, unsigned *report, unsigned claim)
{
    const unsigned old = atomicCAS(cell, 0u, claim);
    if (old == 0u && report != cell) *report = claim;
    return old;
}"""

ATOMIC_ADD_FLOAT = """\
// On global memory atomicAdd flushes subnormal numbers, which can change a sum only if the operand is below 2**-100.
__device__ __forceinline__ float atomic_add_float(float *cell, float value)
{
    if (__builtin_expect(!(fabsf(value) < 7.888609e-31f), 1)) return atomicAdd(cell, value);
    unsigned expected = 0;
    for (;;) {
        const float sum = __uint_as_float(expected) + value;
        const unsigned found = atomicCAS((unsigned *)cell, expected, __float_as_uint(sum));
        const float old = __uint_as_float(found);
        if (found == expected || __float_as_uint(old + value) == found) return old;
        expected = found;
    }
}"""

# C leaves a conversion that is out of range undefined. PTX clamps it, but what it makes of NaN depends on the types.
SATURATE = """\
static __device__ __forceinline__ {integer} saturate_{to}({real} number)
{{
    {integer} whole;
    asm("cvt.rzi.{to}.{source} %0, %1;" : "={whole}"(whole) : "{number}"(number));
    return number == number ? whole : 0;
}}"""

# In PTX, since NVRTC would have to find cuda_fp16.h, and would take long to read it.
UNPACK_HALF = """\
static __device__ __forceinline__ int unpack_half(int bits)
{
    const unsigned short narrow = (unsigned short)bits;
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(narrow));
    return (int)__float_as_uint(wide);
}"""

PACK_HALF = """\
static __device__ __forceinline__ int pack_half(int bits)
{
    const float wide = __int_as_float(bits);
    unsigned short narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(wide));
    return narrow;
}"""
