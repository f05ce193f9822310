/* Shapes and inputs that several families of kernels share. */
#pragma once

#include <math.h>
#include <string.h>

#include "op_suite.h"

/* Round the widths of vectors (4, 8, 16), of a row's sum (32) and of tiles (up to 64). */
static const int64_t widths[] = {1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129};

/* Each variant at each width, and then at a size that threads divide and that passes the kernels' column blocks. */
static void sweep(op_case *run, int variants)
{
    for (int variant = 0; variant < variants; variant++) {
        FOR_EACH (cols, widths)
            expect_definition(run, (shape){7, *cols, .variant = variant});
        expect_definition(run, (shape){19, 1031, .variant = variant});
    }
}

/* Some of the groups are empty. */
static ls_groups ragged_groups(int64_t count)
{
    static const int64_t lengths[] = {3, 0, 1, 7};
    int64_t *offsets = on_host((count + 1) * (int64_t)sizeof *offsets);
    for (int64_t g = 0; g < count; g++)
        offsets[g + 1] = offsets[g] + lengths[g % 4];
    return (ls_groups){offsets, count};
}

static int64_t rows_of(ls_groups groups)
{
    return groups.offsets[groups.count];
}

static int32_t *draw_ids(int64_t count, int64_t limit)
{
    int32_t *ids = observed(count * (int64_t)sizeof *ids);
    for (int64_t i = 0; i < count; i++)
        ids[i] = (int32_t)(draw_bits() % limit);
    return ids;
}

static float *packing_room(const ls_device *device, int64_t depth, int64_t cols)
{
    return workspace(device->kernels->packed_floats(depth, cols) * (int64_t)sizeof(float));
}

/* For a kernel that reads them on the device. */
static int64_t *offsets_on_device(ls_groups groups)
{
    const int64_t bytes = (groups.count + 1) * (int64_t)sizeof(int64_t);
    return memcpy(observed(bytes), groups.offsets, (size_t)bytes);
}
