/* The CUDA language, as far as lockstep's kernels use it, in plain C++17. */
#pragma once

#include <math.h>
#include <string.h>

#include <type_traits>

#include "stand_in_kernel.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
/* The tag lets the library find these variables in the symbol table, to poison and measure them. */
#define __shared__ static __attribute__((used, abi_tag("stand_in_shared")))
/* The keyword may follow the real __shared__, but not `static`. This form takes numbers only. */
#define alignas(bytes) __align__(bytes)

struct alignas(16) float4 {
    float x, y, z, w;
#ifdef __clang__
    /* clang's UBSan checks the alignment of a copy only if the copy is not trivial. */
    float4() = default;
    float4(float a, float b, float c, float d) : x(a), y(b), z(c), w(d) {}
    float4(const float4 &other) : float4(other.x, other.y, other.z, other.w) {}
    float4 &operator=(const float4 &other)
    {
        x = other.x, y = other.y, z = other.z, w = other.w;
        return *this;
    }
#endif
};

inline float4 make_float4(float x, float y, float z, float w)
{
    return {x, y, z, w};
}

namespace stand_in
{

template <class To, class From> To same_bits(From from)
{
    To to = 0;
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

template <class T> T replace(T *place, T value)
{
    const T old = *place;
    *place = value;
    return old;
}

/* Returns whether the compiler can tell where the padding is. */
template <class A> bool clear_padding(A *argument)
{
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(argument);
    return true;
#else
    return std::has_unique_object_representations_v<A>;
#endif
}

} // namespace stand_in

inline void __syncthreads(int line = __builtin_LINE())
{
    stand_in::sync_block(line);
}

inline void __syncwarp(unsigned mask = ~0U)
{
    stand_in::sync_warp(mask);
}

template <class T> T __shfl_sync(unsigned mask, T value, int source_lane, int width = 32)
{
    static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
    return stand_in::same_bits<T>(stand_in::shuffle(mask, stand_in::same_bits<uint64_t>(value), source_lane, width));
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int lane_mask)
{
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    return __shfl_sync(mask, value, (int)thread ^ lane_mask);
}

inline int __float2int_rn(float x)
{
    return x != x ? 0 : x >= 0x1p31F ? INT32_MAX : x <= -0x1p31F ? INT32_MIN : (int)rintf(x);
}

inline unsigned __float_as_uint(float x)
{
    return stand_in::same_bits<unsigned>(x);
}

inline float __uint_as_float(unsigned x)
{
    return stand_in::same_bits<float>(x);
}
// NOLINTEND(bugprone-reserved-identifier)

inline int min(int a, int b)
{
    return a < b ? a : b;
}

inline int max(int a, int b)
{
    return a > b ? a : b;
}

inline int64_t min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

inline int64_t max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A thread is interrupted only at a barrier, so plain arithmetic is atomic. */
inline double atomicAdd(double *place, double value)
{
    return stand_in::replace(place, *place + value);
}

inline unsigned long long atomicAdd(unsigned long long *place, unsigned long long value)
{
    return stand_in::replace(place, *place + value);
}

inline unsigned atomicAdd(unsigned *place, unsigned value)
{
    return stand_in::replace(place, *place + value);
}

inline unsigned atomicMax(unsigned *place, unsigned value)
{
    return stand_in::replace(place, *place > value ? *place : value);
}

template <class A>
cudaError_t cudaLaunchKernel(void (*kernel)(A), dim3 grid, dim3 block, void **arguments, size_t shared,
                             cudaStream_t stream)
{
    static_assert(std::is_trivially_copyable_v<A>);
    static_assert(sizeof(A) <= 4096, "a kernel takes at most 4096 bytes of arguments");
    const auto call = [](void (*function)(), const void *argument) {
        reinterpret_cast<void (*)(A)>(function)(*static_cast<const A *>(argument));
    };
    A copy = *static_cast<const A *>(arguments[0]);
    const stand_in::Kernel erased = {reinterpret_cast<void (*)()>(kernel), call, sizeof copy,
                                     stand_in::clear_padding(&copy)};
    return stand_in::launch(erased, grid, block, &copy, shared, stream);
}

template <class A> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, void (*kernel)(A))
{
    return stand_in::get_attributes(attributes);
}
