/* Convolutions. Each pass unfolds some patches, multiplies them, and goes on to the next ones, so that they stay in
 * the cache. Only the cuts of a grain into LS_PATCH_SEGMENTs have a bearing on the result. */
#include <math.h>
#include <stdio.h>

#include "ops/filters.h"
#include "ops/tape.h"

enum {
    MOST_SIDE = 1 << 14,
    FEWEST_WINOGRAD_INPUTS = 8,
    FEWEST_PATCHES = 48, /* with fewer at a time, the filters would pass by faster than memory can bring them */
    OUTPUT_BLOCK = 48,
};

struct ls_conv {
    const ls_shared *weight;
    int32_t stride, height, width;
};

typedef struct conv_node {
    ls_node node;
    const ls_conv *layer;
} conv_node;

/* A tile takes 36 products, and half as much again for its transforms; a pixel takes 9. */
static bool winograd_wins(ls_conv_spec s)
{
    const int64_t tiles = ls_ceil_div(s.height, LS_WINOGRAD_TILE) * ls_ceil_div(s.width, LS_WINOGRAD_TILE);
    return s.kernel == 3 && s.stride == 1 && s.inputs >= FEWEST_WINOGRAD_INPUTS && 6 * tiles <= s.height * s.width;
}

const ls_conv *ls_conv_layer(ls_model *model, ls_conv_spec spec)
{
    if (!spec.name || spec.kernel < 1 || spec.kernel > 7 || spec.kernel % 2 == 0 || spec.stride < 1 || spec.stride > 2)
        LS_MODEL_FAIL(model, "ls_conv_layer needs a name, a kernel of 1, 3, 5 or 7, and a stride of 1 or 2");
    if (ls_min(ls_min(spec.height, spec.width), ls_min(spec.inputs, spec.outputs)) < 1 ||
        ls_max(ls_max(spec.height, spec.width), ls_max(spec.inputs, spec.outputs)) > MOST_SIDE)
        LS_MODEL_FAIL(model, "ls_conv_layer takes a height, a width, inputs and outputs from 1 to %d", MOST_SIDE);
    ls_conv *layer = ls_arena_take(&model->arena, sizeof *layer);
    if (!layer)
        ls_first_error_keep(&model->error, LS_OUT_OF_MEMORY());
    if (!layer || model->error.status != LS_OK)
        return NULL;
    char name[LS_NAME_SIZE];
    snprintf(name, sizeof name, "%s.weight", spec.name);
    const int64_t taps = spec.kernel * spec.kernel;
    const ls_shared weight = {.rows = spec.outputs,
                              .cols = spec.inputs * taps,
                              .kernel = (int)spec.kernel,
                              .winograd = winograd_wins(spec),
                              .init = {LS_NORMAL, sqrtf(2 / (float)(spec.outputs * taps))}};
    model->winograd_values += weight.winograd ? (LS_WINOGRAD_POSITIONS - taps) * spec.inputs * spec.outputs : 0;
    *layer = (ls_conv){ls_declare_weight(model, name, weight), (int32_t)spec.stride, (int32_t)spec.height,
                       (int32_t)spec.width};
    return layer;
}

/* An odd number of cache lines, so that patches do not compete for the cache's sets. */
static int64_t padded(int64_t floats)
{
    return (ls_ceil_div(floats, LS_PATCH_LINE) | 1) * LS_PATCH_LINE;
}

static ls_patch_args tiles_of(const ls_conv *layer, float *images, int32_t channels, ls_patch_form form)
{
    return (ls_patch_args){.images = images,
                           .patch_stride = padded((int64_t)LS_WINOGRAD_POSITIONS * channels),
                           .height = layer->height,
                           .width = layer->width,
                           .channels = channels,
                           .stride = LS_WINOGRAD_TILE,
                           .form = form};
}

static ls_patch_args windows_of(const ls_conv *layer, float *images)
{
    return (ls_patch_args){.images = images,
                           .patch_stride = layer->weight->cols,
                           .height = layer->height,
                           .width = layer->width,
                           .channels = ls_filters_of(layer->weight).inputs,
                           .kernel = layer->weight->kernel,
                           .stride = layer->stride};
}

/* How many of `count` patches to hold at a time, in whole `units`: what suits the device, or as much as the filters. */
static int64_t chunk_of(const ls_tape *tape, const ls_conv *layer, int64_t floats_each, int64_t count, int64_t unit)
{
    const int64_t filters = ls_weight_size(layer->weight) * (layer->weight->winograd ? 4 : 1);
    const int64_t wanted = ls_max(tape->device->kernels->patch_floats, filters) / floats_each;
    return ls_min(count, ls_max(ls_max(wanted, FEWEST_PATCHES) / unit, 1) * unit);
}

static int64_t room_for(const ls_patch_args *p, int64_t count)
{
    return count * p->patch_stride + LS_PATCH_SLACK;
}

/* The gradient of the input is the same convolution of dy, with the filters turned round. */
static void by_tiles(ls_tape *tape, const ls_conv *layer, float *out, float *x, ls_layout layout, bool adding)
{
    const ls_pack_filters b = ls_filter_packing(tape->device->kernels, layer->weight, layout == LS_FOR_BACKWARD);
    ls_patch_args from = tiles_of(layer, x, (int32_t)b.depth, LS_WINOGRAD_INPUT);
    ls_patch_args to = tiles_of(layer, out, (int32_t)b.cols, LS_WINOGRAD_OUTPUT);
    const int64_t count = (tape->items.end - tape->items.begin) * ls_patches_in_image(&from);
    const int64_t chunk = chunk_of(tape, layer, from.patch_stride + to.patch_stride, count, FEWEST_PATCHES);
    const float *packed = ls_tape_packed(tape, layer->weight, layout);
    from.patches = ls_tape_floats(tape, room_for(&from, chunk));
    to.patches = ls_tape_floats(tape, room_for(&to, chunk));
    to.adding = adding;
    for (int64_t first = 0; to.patches && first < count; first += chunk) {
        from.first = to.first = first;
        from.count = to.count = ls_min(chunk, count - first);
        LS_LAUNCH(tape->device, unfold, &from);
        LS_LAUNCH(tape->device, patch_product,
                  &(ls_patch_product){to.patches, from.patches, packed, to.count, b.cols, b.depth, to.patch_stride,
                                      from.patch_stride, b.plane});
        LS_LAUNCH(tape->device, fold_patches, &to);
    }
    ls_tape_release(tape, from.patches, room_for(&from, chunk));
    ls_tape_release(tape, to.patches, room_for(&to, chunk));
}

/* Forward from the images `x` to the rows `y`, or backward from the rows to the images. */
static void by_windows(ls_tape *tape, const ls_conv *layer, float *y, float *x, ls_layout layout, bool adding)
{
    ls_patch_args windows = windows_of(layer, x);
    const bool backward = layout == LS_FOR_BACKWARD;
    const int64_t outputs = layer->weight->rows, inputs = layer->weight->cols;
    const int64_t each = ls_patches_in_image(&windows), count = (tape->items.end - tape->items.begin) * each;
    const bool in_place = windows.kernel == 1 && windows.stride == 1 && !adding; /* a pixel is its own patch */
    const int64_t chunk = in_place ? count : chunk_of(tape, layer, inputs, count, backward ? each : FEWEST_PATCHES);
    const float *packed = ls_tape_packed(tape, layer->weight, layout);
    float *room = ls_tape_floats(tape, room_for(&windows, in_place ? 0 : chunk));
    windows.patches = in_place ? x : room;
    windows.adding = adding;
    for (; room && windows.first < count; windows.first += chunk) {
        float *rows = y + windows.first * outputs;
        windows.count = ls_min(chunk, count - windows.first);
        if (!backward && !in_place)
            LS_LAUNCH(tape->device, unfold, &windows);
        const ls_matmul ahead = {rows, windows.patches, packed, NULL, windows.count, outputs, inputs};
        const ls_matmul back = {windows.patches, rows, packed, NULL, windows.count, inputs, outputs};
        LS_LAUNCH(tape->device, matmul, backward ? &back : &ahead);
        if (backward && !in_place)
            LS_LAUNCH(tape->device, fold_patches, &windows);
    }
    ls_tape_release(tape, room, room_for(&windows, in_place ? 0 : chunk));
}

/* The work of a weight's gradient. If a grain's patches all fit, the total holds one block of outputs at a time. */
typedef struct gradient_plan {
    ls_patch_args x, dy;
    ls_patch_gradient product;
    ls_tally_filters tally;
    int64_t chunk, block;
    bool whole_grains;
} gradient_plan;

static void sum_grain(ls_device *device, gradient_plan *p, ls_range patches)
{
    const int64_t outputs = p->tally.filters.outputs;
    for (int64_t first = patches.begin; first < patches.end; first += p->chunk) {
        ls_patch_gradient product = p->product;
        p->x.first = p->dy.first = first;
        p->x.count = p->dy.count = product.rows = ls_min(p->chunk, patches.end - first);
        product.continues = first > patches.begin;
        LS_LAUNCH(device, unfold, &p->x);
        LS_LAUNCH(device, unfold, &p->dy);
        for (int64_t output = 0; output < outputs; output += p->block) {
            product.dy = p->dy.patches + output;
            p->tally.total = product.total = p->product.total + (p->whole_grains ? 0 : output * product.x_stride);
            p->tally.first = output;
            p->tally.count = product.outputs = ls_min(p->block, outputs - output);
            LS_LAUNCH(device, patch_gradient, &product);
            if (first + product.rows == patches.end)
                LS_LAUNCH(device, tally_filters, &p->tally);
        }
    }
}

static void sum_filter_gradient(ls_tape *tape, const ls_conv *layer, const ls_tensor *x, const ls_tensor *y)
{
    const ls_filters f = ls_filters_of(layer->weight);
    gradient_plan p = {
        windows_of(layer, x->value),
        {.images = y->gradient, .height = 1, .width = 1, .channels = f.outputs, .kernel = 1, .stride = 1}};
    p.x.patch_stride = padded(layer->weight->cols);
    p.dy.patch_stride = padded(f.outputs);
    if (f.winograd) {
        p.x = tiles_of(layer, x->value, f.inputs, LS_WINOGRAD_INPUT);
        p.dy = tiles_of(layer, y->gradient, f.outputs, LS_WINOGRAD_OUTPUT);
    }
    const ls_groups grains = x->rows->grains;
    const int64_t pixels = (int64_t)layer->height * layer->width, each = ls_patches_in_image(&p.x),
                  width = p.x.patch_stride;
    int64_t longest = 0;
    for (int64_t g = 0; g < grains.count; g++)
        longest = ls_max(longest, (grains.offsets[g + 1] - grains.offsets[g]) / pixels * each);
    const int64_t floats_each = width + p.dy.patch_stride + f.outputs * width / LS_PATCH_SEGMENT;
    p.chunk = chunk_of(tape, layer, floats_each, longest, LS_PATCH_SEGMENT);
    p.whole_grains = p.chunk == longest;
    p.block = ls_min(f.outputs, ls_round_up(ls_ceil_div(tape->device->kernels->patch_floats, width), OUTPUT_BLOCK));
    const int64_t total = (p.whole_grains ? p.block : f.outputs) * width;
    const int64_t spare = longest > LS_PATCH_SEGMENT ? ls_ceil_div(p.chunk, LS_PATCH_SEGMENT) * p.block * width : 0;
    p.x.patches = ls_tape_floats(tape, room_for(&p.x, p.chunk));
    p.dy.patches = ls_tape_floats(tape, room_for(&p.dy, p.chunk));
    p.product = (ls_patch_gradient){.x = p.x.patches,
                                    .positions = f.winograd ? LS_WINOGRAD_POSITIONS : 1,
                                    .cols = f.winograd ? f.inputs : layer->weight->cols,
                                    .dy_cols = f.outputs,
                                    .dy_stride = p.dy.patch_stride,
                                    .x_stride = width};
    p.product.total = ls_tape_floats(tape, total);
    p.product.workspace = ls_tape_floats(tape, spare);
    p.tally =
        (ls_tally_filters){&ls_slot_of(tape->pass->replica, layer->weight)->sum, .filters = f, .total_stride = width};
    for (int64_t g = 0; p.product.workspace && g < grains.count; g++)
        sum_grain(tape->device, &p,
                  (ls_range){grains.offsets[g] / pixels * each, grains.offsets[g + 1] / pixels * each});
    ls_tape_release(tape, p.product.workspace, spare);
    ls_tape_release(tape, p.product.total, total);
    ls_tape_release(tape, p.x.patches, room_for(&p.x, p.chunk));
    ls_tape_release(tape, p.dy.patches, room_for(&p.dy, p.chunk));
}

static void backward(ls_tape *tape, ls_node *node)
{
    const ls_conv *layer = ((conv_node *)node)->layer;
    ls_tensor *x = node->x, *y = node->out;
    if (!layer->weight->constant)
        sum_filter_gradient(tape, layer, x, y);
    if (!x->wants_gradient)
        return;
    const bool adding = x->gradient;
    if (!adding)
        x->gradient = ls_tape_floats(tape, ls_size(x));
    if (layer->weight->winograd)
        by_tiles(tape, layer, x->gradient, y->gradient, LS_FOR_BACKWARD, adding);
    else
        by_windows(tape, layer, y->gradient, x->gradient, LS_FOR_BACKWARD, adding);
}

static bool holds_images(const ls_tensor *x, int64_t pixels)
{
    for (int64_t s = 0; s <= x->rows->samples.count; s++)
        if (x->rows->samples.offsets[s] != s * pixels)
            return false;
    return true;
}

ls_tensor *ls_convolve(ls_tape *tape, ls_tensor *x, const ls_conv *layer)
{
    if (!LS_REQUIRE_VALUES(tape, x) || !LS_REQUIRE(tape, layer, "ls_convolve was given NULL for a layer") ||
        !ls_tape_slot(tape, __func__, layer->weight))
        return NULL;
    const ls_patch_args windows = windows_of(layer, x->value);
    if (!LS_REQUIRE(tape, x->cols == windows.channels && holds_images(x, (int64_t)layer->height * layer->width),
                    "ls_convolve: for %s, each sample needs %d x %d rows of %d columns", layer->weight->name,
                    layer->height, layer->width, windows.channels))
        return NULL;
    const ls_rows *rows = ls_tape_rows(tape, (ls_lengths){.each = ls_patches_in_image(&windows)});
    ls_tensor *y = ls_tape_tensor(tape, rows, layer->weight->rows, x->wants_gradient || !layer->weight->constant);
    if (!y)
        return NULL;
    if (layer->weight->winograd)
        by_tiles(tape, layer, y->value, x->value, LS_FOR_FORWARD, false);
    else
        by_windows(tape, layer, y->value, x->value, LS_FOR_FORWARD, false);
    const conv_node record = {{.backward = backward, .out = y, .x = x}, layer};
    ls_tape_record(tape, &record.node, sizeof record);
    return tape->error.status == LS_OK ? y : NULL;
}
