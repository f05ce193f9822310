/* Dropout. The mask is never stored: the backward pass draws it again. */
#pragma once

#include "backends/device.h"
#include "backends/lanes.h"

static void dropout_part(const void *args, int64_t begin, int64_t end, void *scratch)
{
    const ls_dropout_args d = *(const ls_dropout_args *)args;
    const float scale = dropout_scale(&d);
    for (int64_t s = begin; s < end; s++) {
        ls_address address = d.address;
        address.sample += (uint32_t)s;
        uint32_t block = 0;
        for (int64_t row = d.samples.offsets[s] * d.cols; row < d.samples.offsets[s + 1] * d.cols; row += d.cols)
            for (int64_t first = 0; first < d.cols; first += DRAW_COLS, block += DRAW_LANES)
#pragma GCC unroll 2
                for (uint32_t lane = 0; lane < DRAW_LANES; lane += LANES)
                    dropout_at(&d, scale, address, block + lane, row, first + lane);
    }
}

static void dropout(ls_device *device, const ls_dropout_args *d)
{
    const int64_t sample_rows = d->samples.offsets[d->samples.count] / d->samples.count;
    ls_device_split(device, d->samples.count, sample_rows * d->cols, dropout_part, d);
}
