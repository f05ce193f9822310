/* Gradients that touch only some rows of a tensor: biases, embeddings and tables of matrices. */
#pragma once

#include "backends/cuda/gradient.cuh"

/* Within a grain, the rows of one id form a list. The first of them adds the list up. */
struct row_link {
    int32_t next; /* or -1 */
    int32_t is_first;
};

/* A warp looks through the grain 128 rows at a time. A row that finds a later one also marks it as not the first. */
struct link_rows {
    row_link *links;
    const int32_t *ids;
    group_run grains;

    __device__ void operator()(int64_t index, int64_t lane) const
    {
        const int64_t row = grains.first_row + index, end = grains.begin(grains.group_of(row) + 1);
        const int32_t id = ids[row];
        int found = INT32_MAX;
        for (int64_t first = row + 1; first < end && found == INT32_MAX; first += 4 * WARP) {
            UNROLLED
            for (int i = 3; i >= 0; i--) {
                const int64_t other = first + i * WARP + lane;
                found = other < end && ids[other] == id ? (int)other : found;
            }
            found = across_warp(found, [](int a, int b) { return min(a, b); });
        }
        if (lane == 0)
            links[row].next = found == INT32_MAX ? -1 : found;
        if (lane == 0 && found != INT32_MAX)
            links[found].is_first = false;
    }
};

/* A warp makes one term of WIDTH columns: for a grain, or with ids for the list that a row begins. That is one
 * double for all the rows that it reads, so here doubles cost little. */
struct row_terms {
    enum { EACH = 4, WIDTH = EACH * WARP };
    sum_args sum;
    const float *dy, *factors;
    const int32_t *ids, *sources;
    const row_link *links;
    int32_t cols, depth, parts; /* `parts` of WIDTH make up the columns */
    group_run grains;

    __device__ void operator()(int64_t index, int64_t thread) const
    {
        const int part = (int)(thread / WARP), run = part / parts, col = part % parts * WIDTH + (int)(thread % WARP);
        const int64_t first = ids ? grains.first_row + index : grains.begin(index);
        if (ids && !links[first].is_first)
            return;
        float terms[EACH] = {};
        const auto add = [&](int64_t row) {
            const float *values = dy + (sources ? sources[row] : row) * cols + col;
            const float factor = factors ? factors[row * depth + run] : 1;
            UNROLLED
            for (int i = 0; i < EACH; i++)
                if (col + i * WARP < cols)
                    terms[i] = vf_fma(factor, values[i * WARP], terms[i]);
        };
        if (ids) {
            for (int64_t row = first; row >= 0; row = links[row].next)
                add(row);
        } else {
            for (int64_t row = first, end = grains.begin(index + 1); row < end; row++)
                add(row);
        }
        double *units = sum.units + ((ids ? (int64_t)ids[first] : 0) * depth + run) * cols + col;
        uint32_t largest = 0;
        UNROLLED
        for (int i = 0; i < EACH; i++) {
            largest = vu_max(largest, vf_magnitude_bits(terms[i]));
            if (col + i * WARP < cols)
                atomicAdd(units + i * WARP, (double)vf_round(terms[i] * sum.scale));
        }
        note_largest(sum.largest, largest);
    }
};

static void row_gradient(ls_device *device, const ls_row_gradient *r)
{
    auto *links = reinterpret_cast<row_link *>(r->workspace);
    const int32_t depth = r->factors ? (int32_t)r->depth : 1, parts = (int32_t)ls_ceil_div(r->cols, row_terms::WIDTH);
    const int64_t rows = r->grains.offsets[r->grains.count];
    cudaStream_t stream = r->ids && rows ? ls_gpu_stream(device) : nullptr;
    if (stream)
        ls_gpu_check(device->gpu, cudaMemsetAsync(links, 1, (size_t)rows * sizeof *links, stream));
    for_each_run(device, r->grains, [&](const group_run &grains) {
        if (r->ids)
            for_each_warp(device, grains.rows, link_rows{links, r->ids, grains});
        for_each_cell(device, r->ids ? grains.rows : grains.count, (int64_t)depth * parts * WARP,
                      row_terms{{r->sum->units, r->sum->largest, r->sum->scale},
                                r->dy,
                                r->factors,
                                r->ids,
                                r->sources,
                                links,
                                (int32_t)r->cols,
                                depth,
                                parts,
                                grains});
    });
    r->sum->terms += r->grains.count;
}
