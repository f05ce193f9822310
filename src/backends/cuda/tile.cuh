/* The heart of every matrix product. A block owns a tile of the output, and each thread some cells of it, whose chains
 * stay in registers. The depth passes through shared memory in slabs; one is multiplied while the next is fetched.
 * The fetch comes before the barrier, or ptxas would save registers by moving it to the end of the multiplying. */
#pragma once

#include "backends/cuda/launch.cuh"

/* `Residents` blocks should fit on a multiprocessor. `Cost` is roughly a warp's cycles for each step of the depth. */
template <int Side, int CellRows, int CellCols, int Slab, int Residents, int Cost> struct tiling {
    static constexpr int SIDE = Side, CELL_ROWS = CellRows, CELL_COLS = CellCols, SLAB = Slab, RESIDENTS = Residents;
    static constexpr int DOWN = SIDE / CELL_ROWS, ACROSS = SIDE / CELL_COLS, THREADS = DOWN * ACROSS;
    static constexpr int QUADS = SIDE * SLAB / 4 / THREADS; /* of each operand, that a thread fetches for a slab */

    static int64_t tiles(int64_t rows, int64_t cols) { return ls_ceil_div(rows, SIDE) * ls_ceil_div(cols, SIDE); }

    /* For each step of the depth, on the busiest multiprocessor, which runs four warps at once. */
    static int64_t cycles(const ls_device *device, int64_t blocks)
    {
        return ls_max(ls_ceil_div(blocks, device->gpu->card.multiprocessors) * THREADS / WARP, 4) * Cost / 4;
    }
};

/* A slab of each operand, depth first. The padding spreads a transposing store over the banks. */
template <typename T> struct slab {
    alignas(16) float a[T::SLAB][T::SIDE + 4];
    alignas(16) float b[T::SLAB][T::SIDE];
};

LS_INLINE float4 load_quad(const float *p)
{
    return *reinterpret_cast<const float4 *>(p);
}

LS_INLINE void store_quad(float *p, const float4 &quad)
{
    *reinterpret_cast<float4 *>(p) = quad;
}

LS_INLINE void unpack(float *out, const float4 &quad)
{
    out[0] = quad.x;
    out[1] = quad.y;
    out[2] = quad.z;
    out[3] = quad.w;
}

/* Hides where a value came from, so that the compiler does not work out what follows from it before the main loop, and
 * keep that in registers throughout. */
LS_INLINE int afresh(int value)
{
    asm volatile("" : "+r"(value));
    return value;
}

/* A thread's cells come in squares of four. A warp covers 4 x 8 of those, so each of its reads is one broadcast. */
template <typename T> struct cells {
    float at[T::CELL_ROWS][T::CELL_COLS];

    LS_INLINE int top() { return (int)(4 * (threadIdx.x / (4 * T::ACROSS) * 4 + threadIdx.x % WARP / 8)); }
    LS_INLINE int left() { return (int)(4 * (threadIdx.x / WARP % (T::ACROSS / 8) * 8 + threadIdx.x % 8)); }
    LS_INLINE int down(int r) { return r / 4 * 4 * T::DOWN + r % 4; }
    LS_INLINE int across(int c) { return c / 4 * 4 * T::ACROSS + c % 4; }
    LS_INLINE int row(int r) { return top() + down(r); }
    LS_INLINE int col(int c) { return left() + across(c); }

    template <typename Visit> LS_INLINE void for_each(Visit visit)
    {
        UNROLLED
        for (int r = 0; r < T::CELL_ROWS; r++) {
            UNROLLED
            for (int c = 0; c < T::CELL_COLS; c++)
                visit(r, c);
        }
    }

    __device__ __forceinline__ void clear()
    {
        for_each([&](int r, int c) { at[r][c] = 0; });
    }

    __device__ __forceinline__ void multiply(const slab<T> &s)
    {
        UNROLLED
        for (int k = 0; k < T::SLAB; k++) {
            float a[T::CELL_ROWS], b[T::CELL_COLS];
            UNROLLED
            for (int r = 0; r < T::CELL_ROWS; r += 4)
                unpack(a + r, load_quad(&s.a[k][row(r)]));
            UNROLLED
            for (int c = 0; c < T::CELL_COLS; c += 4)
                unpack(b + c, load_quad(&s.b[k][col(c)]));
            for_each([&](int r, int c) { at[r][c] = vf_fma(a[r], b[c], at[r][c]); });
        }
    }
};
