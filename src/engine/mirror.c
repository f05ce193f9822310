#include "engine/mirror.h"

ls_array ls_weight_array(const ls_shared *weight, const char *prefix, float *values)
{
    ls_array array = {.dtype = LS_F32,
                      .rank = weight->is_vector ? 1
                              : weight->kernel  ? 4
                                                : 2 + weight->is_pointwise,
                      .shape = {weight->is_vector ? weight->cols : weight->rows, weight->cols},
                      .data = values,
                      .side = weight->kernel};
    if (weight->is_counter)
        array = (ls_array){.dtype = LS_I64, .shape = {1}, .data = values};
    snprintf(array.name, sizeof array.name, "%s%s", prefix, weight->name);
    return array;
}

void ls_mirror_open(ls_mirror *mirror, ls_device *device, int most)
{
    *mirror = (ls_mirror){device};
    mirror->arrays = ls_arena_take(&mirror->arena, most * (int64_t)sizeof(ls_array));
    mirror->memory = ls_arena_take(&mirror->arena, most * (int64_t)sizeof(void *));
    mirror->whole = mirror->arrays && mirror->memory;
}

void ls_mirror_add(ls_mirror *mirror, ls_array array, bool on_device)
{
    if (!mirror->whole)
        return;
    mirror->memory[mirror->count] = on_device ? array.data : NULL;
    if (on_device)
        array.data = ls_twin(mirror->device, &mirror->arena, array.data, ls_array_bytes(&array));
    mirror->arrays[mirror->count++] = array;
    mirror->whole = array.data || !on_device;
}

ls_status ls_mirror_check(const ls_mirror *mirror)
{
    return mirror->whole ? LS_OK : LS_OUT_OF_MEMORY();
}

void ls_mirror_close(ls_mirror *mirror)
{
    ls_arena_free(&mirror->arena);
}

ls_status ls_mirror_download(ls_mirror *mirror, int count)
{
    LS_TRY(ls_mirror_check(mirror));
    for (int i = 0; i < count; i++)
        if (mirror->memory[i])
            ls_download(mirror->device, mirror->arrays[i].data, mirror->memory[i], ls_array_bytes(&mirror->arrays[i]));
    return ls_wait(mirror->device);
}

ls_status ls_mirror_upload(ls_mirror *mirror, int count)
{
    LS_TRY(ls_mirror_check(mirror));
    for (int i = 0; i < count; i++)
        if (mirror->memory[i])
            ls_upload(mirror->device, mirror->memory[i], mirror->arrays[i].data, ls_array_bytes(&mirror->arrays[i]));
    return ls_wait(mirror->device);
}
