/* Dropout. The mask is never stored: the backward pass draws it again. */
#pragma once

#include "backends/device.h"
#include "numerics/philox.h"

enum { DRAW_LANES = 16, DRAW_COLS = 4 * DRAW_LANES };

static void dropout_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_dropout_args d = *(const ls_dropout_args *)args;
    const vf probability = vf_set(d.probability), scale = vf_set(1 / (1 - d.probability));
    for (int64_t s = begin; s < end; s++) {
        ls_address address = d.address;
        address.sample += (uint32_t)s;
        uint32_t block = 0;
        for (int64_t row = d.samples.offsets[s] * d.cols; row < d.samples.offsets[s + 1] * d.cols; row += d.cols)
            for (int64_t first = 0; first < d.cols; first += DRAW_COLS, block += DRAW_LANES)
#pragma GCC unroll 2
                for (uint32_t lane = 0; lane < DRAW_LANES; lane += LANES) {
                    vu words[4];
                    vu_philox(words, address, vu_lane_numbers() + (block + lane));
#pragma GCC unroll 4
                    for (int64_t w = 0; w < 4; w++) {
                        const int64_t col = first + w * DRAW_LANES + lane, left = d.cols - col;
                        if (left <= 0)
                            break;
                        const vm dropped = vf_less(vf_unit_interval(words[w]), probability);
                        vf_put(d.out + row + col, vf_select(dropped, vf_set(0), vf_get(d.x + row + col, left) * scale),
                               left);
                    }
                }
    }
}

static void dropout(ls_device *device, const ls_dropout_args *d)
{
    const int64_t sample_rows = d->samples.offsets[d->samples.count] / d->samples.count;
    ls_device_split(device, d->samples.count, sample_rows * d->cols, dropout_part, d);
}
