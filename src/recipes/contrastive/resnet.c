#include "recipes/contrastive/resnet.h"

#include <stdio.h>

#include "base/common.h"

enum { LAYERS = 4, EXPANSION = 4, COLOURS = 3 };

/* What the latest unit gives. */
typedef struct shape {
    int64_t size, channels;
} shape;

typedef struct unit_spec {
    const char *prefix, *conv, *norm;
    int64_t outputs, kernel, stride;
} unit_spec;

static resnet_unit declare_unit(ls_model *model, shape *at, unit_spec spec)
{
    char name[64];
    resnet_unit unit;
    snprintf(name, sizeof name, "%s%s", spec.prefix, spec.conv);
    unit.conv = ls_conv_layer(
        model, (ls_conv_spec){name, at->channels, spec.outputs, spec.kernel, spec.stride, at->size, at->size});
    snprintf(name, sizeof name, "%s%s", spec.prefix, spec.norm);
    unit.norm = ls_batch_norm_new(model, name, spec.outputs);
    *at = (shape){ls_ceil_div(at->size, spec.stride), spec.outputs};
    return unit;
}

static void declare_block(resnet *net, ls_model *model, shape *at, const char *prefix, int64_t width, int64_t stride)
{
    resnet_block *block = &net->blocks[net->block_count++];
    shape input = *at;
    if (net->block_units == 2) {
        block->units[0] = declare_unit(model, at, (unit_spec){prefix, "conv1", "bn1", width, 3, stride});
        block->units[1] = declare_unit(model, at, (unit_spec){prefix, "conv2", "bn2", width, 3, 1});
    } else {
        block->units[0] = declare_unit(model, at, (unit_spec){prefix, "conv1", "bn1", width, 1, 1});
        block->units[1] = declare_unit(model, at, (unit_spec){prefix, "conv2", "bn2", width, 3, stride});
        block->units[2] = declare_unit(model, at, (unit_spec){prefix, "conv3", "bn3", EXPANSION * width, 1, 1});
    }
    if (stride != 1 || input.channels != at->channels)
        block->shortcut =
            declare_unit(model, &input, (unit_spec){prefix, "downsample.0", "downsample.1", at->channels, 1, stride});
}

void resnet_declare(resnet *net, ls_model *model, resnet_spec spec)
{
    static const struct {
        int depth, units, blocks[LAYERS];
    } designs[] = {{18, 2, {2, 2, 2, 2}},
                   {34, 2, {3, 4, 6, 3}},
                   {50, 3, {3, 4, 6, 3}},
                   {101, 3, {3, 4, 23, 3}},
                   {152, 3, {3, 8, 36, 3}}};
    size_t design = 0;
    while (design + 1 < LS_COUNT(designs) && designs[design].depth < spec.depth)
        design++;
    *net = (resnet){.block_units = designs[design].units};
    shape at = {spec.size, COLOURS};
    net->stem = declare_unit(
        model, &at, (unit_spec){"", "conv1", "bn1", spec.channels, spec.small_stem ? 3 : 7, spec.small_stem ? 1 : 2});
    if (!spec.small_stem) {
        net->pooled_size = at.size;
        at.size = ls_ceil_div(at.size, 2);
    }
    for (int layer = 0; layer < LAYERS; layer++)
        for (int block = 0; block < designs[design].blocks[layer]; block++) {
            char prefix[32];
            snprintf(prefix, sizeof prefix, "layer%d.%d.", layer + 1, block);
            declare_block(net, model, &at, prefix, spec.channels << layer, layer && !block ? 2 : 1);
        }
    net->last_size = at.size;
    net->features = at.channels;
}

static ls_tensor *apply(ls_tape *tape, resnet_unit unit, ls_tensor *x, ls_tensor *shortcut)
{
    return ls_batch_norm_relu(tape, ls_convolve(tape, x, unit.conv), unit.norm, shortcut);
}

static ls_tensor *apply_block(ls_tape *tape, const resnet_block *block, int units, ls_tensor *x)
{
    const resnet_unit side = block->shortcut;
    ls_tensor *shortcut = side.conv ? ls_batch_norm(tape, ls_convolve(tape, x, side.conv), side.norm) : x;
    for (int i = 0; i < units; i++)
        x = apply(tape, block->units[i], x, i == units - 1 ? shortcut : NULL);
    return x;
}

ls_tensor *resnet_encode(ls_tape *tape, const resnet *net, ls_tensor *images)
{
    ls_tensor *x = apply(tape, net->stem, images, NULL);
    if (net->pooled_size)
        x = ls_max_pool(tape, x, net->pooled_size, net->pooled_size);
    for (int i = 0; i < net->block_count; i++)
        x = apply_block(tape, &net->blocks[i], net->block_units, x);
    return ls_scale(tape, ls_pool(tape, x), 1 / (float)(net->last_size * net->last_size));
}
