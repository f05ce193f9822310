/* Gradients of matrices. A thread rounds each grain's term into a tally in its registers, and adds that to the
 * sum once, after all its grains. Whole numbers below 2^53 add exactly, so the order of the atomics cannot matter. */
#pragma once

#include "backends/cuda/tile.cuh"

using large_gradient = tiling<128, 8, 8, 8, 1, 76>; /* it has no registers left for a grain of several segments */
using small_gradient = tiling<64, 4, 4, 16, 2, 28>;

/* Sums round(term * scale) without a double or a 64-bit conversion, both of which consumer cards run 32 to 64 times
 * slower than a float. Adding SPLIT leaves the multiples of 2^31 in a float's low bits; the rest fits an int. */
struct tally {
    static constexpr float SPLIT = 0x1.8p54F;
    uint64_t total; /* wraps; it also holds SPLIT's bits once for each term */

    __device__ __forceinline__ void add(float term, float scale)
    {
        const float high = vf_fma(term, scale, SPLIT), low = vf_fma(term, scale, SPLIT - high);
        total += (uint64_t)vf_bits(high) << 31; /* apart, so that `high` need not wait for the conversion */
        total += (uint64_t)(int64_t)__float2int_rn(low);
    }

    __device__ __forceinline__ int64_t units(uint32_t terms) const
    {
        return (int64_t)(total - ((uint64_t)vf_bits(SPLIT) << 31) * terms);
    }
};

struct sum_args {
    double *units;
    uint32_t *largest;
    float scale;
};

struct gradient_args {
    sum_args sum;
    const float *dy, *x;
    int outputs, inputs, across;
    int each, extra; /* grains in a part, and parts that have one more */
    group_run grains;

    __device__ __forceinline__ int first_grain(int part) const { return part * each + min(part, extra); }
};

/* Shared memory holds each 32 columns in this order, so that neighbouring threads own neighbouring weights, and their
 * atomics share a sector. Nor do the rows then have to be aligned. */
LS_INLINE int column_at(int place)
{
    return (place & ~31) + (place & 3) * 8 + (place >> 2 & 7);
}

/* A thread's share of the next slab of one operand. */
template <typename T> struct gradient_fetch {
    static constexpr int ROWS = T::THREADS / (T::SIDE / 4);
    float4 quad[T::QUADS];

    LS_INLINE int depth() { return (int)(threadIdx.x / (T::SIDE / 4)); }
    LS_INLINE int place() { return (int)(threadIdx.x % (T::SIDE / 4) * 4); }

    __device__ __forceinline__ void fetch(const float *matrix, int stride, int cols, int first_col, int row, int end,
                                          float beyond = 0)
    {
        const int col = first_col + column_at(place());
        UNROLLED
        for (int q = 0; q < T::QUADS; q++) {
            const int k = depth() + q * ROWS, left = k < end - row ? cols - col : 0;
            const float *p = matrix + ((uint64_t)(uint32_t)(row + k) * (uint32_t)stride + (uint32_t)col);
            quad[q] = make_float4(left > 0 ? p[0] : beyond, left > 8 ? p[8] : beyond, left > 16 ? p[16] : beyond,
                                  left > 24 ? p[24] : beyond);
        }
    }

    template <typename Rows> __device__ __forceinline__ void stash(Rows &rows) const
    {
        UNROLLED
        for (int q = 0; q < T::QUADS; q++)
            store_quad(&rows[depth() + q * ROWS][place()], quad[q]);
    }
};

/* The slabs run on from grain to grain, so that a short grain does not wait for memory. */
template <typename T, bool LongGrains>
__global__ void __launch_bounds__(T::THREADS, T::RESIDENTS) weight_gradient_kernel(const gradient_args w)
{
    __shared__ slab<T> slabs[2];
    const int top = (int)blockIdx.x / w.across * T::SIDE, left = (int)blockIdx.x % w.across * T::SIDE;
    const int first = w.first_grain((int)blockIdx.y), last = w.first_grain((int)blockIdx.y + 1);
    gradient_fetch<T> dy, x;
    cells<T> chains, earlier;
    /* All the tallies would not quite fit in the registers. */
    __shared__ tally first_row[T::CELL_COLS][T::THREADS];
    tally other_rows[T::CELL_ROWS - 1][T::CELL_COLS];
    const auto tally_of = [&](int r, int c) -> tally & { return r ? other_rows[r - 1][c] : first_row[c][threadIdx.x]; };
    chains.for_each([&](int r, int c) { tally_of(r, c) = {}; });
    uint32_t largest = 0;
    int side = 0, row = (int)w.grains.begin(first), end = (int)w.grains.begin(first + 1);
    const auto fetch = [&] {
        dy.fetch(w.dy, w.outputs, w.outputs, top, row, end);
        x.fetch(w.x, w.inputs, w.inputs, left, row, end);
    };
    fetch();
    for (int grain = first; grain < last;) {
        chains.clear();
        if (LongGrains)
            earlier.clear();
        for (int done = 0, more = true; more;) {
            side ^= 1;
            dy.stash(slabs[side].a);
            x.stash(slabs[side].b);
            more = end - row > T::SLAB;
            row = more ? row + T::SLAB : end;
            if (!more && ++grain < last)
                end = (int)w.grains.begin(grain + 1);
            fetch();
            __syncthreads();
            chains.multiply(slabs[side]);
            if (LongGrains && (done += T::SLAB) % LS_SEGMENT == 0) {
                chains.for_each([&](int r, int c) { earlier.at[r][c] += chains.at[r][c]; });
                chains.clear();
            }
        }
        chains.for_each([&](int r, int c) {
            const float term = LongGrains ? earlier.at[r][c] + chains.at[r][c] : chains.at[r][c];
            largest = vu_max(largest, vf_magnitude_bits(term));
            tally_of(r, c).add(term, w.sum.scale);
        });
    }
    const int tile = afresh((int)blockIdx.x);
    const int own_top = tile / w.across * T::SIDE + column_at(chains.top());
    const int own_left = tile % w.across * T::SIDE + column_at(chains.left());
    chains.for_each([&](int r, int c) {
        const int output = own_top + column_at(chains.down(r)), input = own_left + column_at(chains.across(c));
        if (output < w.outputs && input < w.inputs)
            atomicAdd(w.sum.units + (int64_t)output * w.inputs + input, (double)tally_of(r, c).units(last - first));
    });
    note_largest(w.sum.largest, largest);
}

/* Blocks divide the grains as well as the tiles, until there are enough to fill the card twice. */
template <typename T> static int64_t grain_parts(const ls_device *device, const ls_weight_gradient *w, int64_t grains)
{
    const int64_t wanted = 2 * T::RESIDENTS * device->gpu->card.multiprocessors / T::tiles(w->outputs, w->inputs);
    return ls_max(1, ls_min(wanted, grains));
}

template <typename T, bool LongGrains>
static void weight_gradient_with(ls_device *device, const ls_weight_gradient *w, const group_run &grains)
{
    const int64_t parts = grain_parts<T>(device, w, grains.count);
    gradient_args args = {{w->sum->units, w->sum->largest, w->sum->scale},
                          w->dy,
                          w->x,
                          (int)w->outputs,
                          (int)w->inputs,
                          (int)ls_ceil_div(w->inputs, T::SIDE),
                          (int)(grains.count / parts),
                          (int)(grains.count % parts),
                          grains};
    launch<weight_gradient_kernel<T, LongGrains>>(device, T::tiles(w->outputs, w->inputs), parts, T::THREADS, args);
}

static void weight_gradient(ls_device *device, const ls_weight_gradient *w)
{
    for_each_run(device, w->grains, [&](const group_run &grains) {
        const auto cycles = [&](auto t) {
            const int64_t parts = grain_parts<decltype(t)>(device, w, grains.count);
            return t.cycles(device, t.tiles(w->outputs, w->inputs) * parts) * ls_ceil_div(grains.count, parts);
        };
        if (grains.longest <= LS_SEGMENT && cycles(large_gradient{}) <= cycles(small_gradient{}))
            weight_gradient_with<large_gradient, false>(device, w, grains);
        else
            weight_gradient_with<small_gradient, true>(device, w, grains);
    });
    w->sum->terms += w->grains.count;
}
