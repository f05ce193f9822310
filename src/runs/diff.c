/* Comparing two runs: their settings, their logs and their weights. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/safetensors.h"
#include "lockstep/run.h"
#include "runs/record.h"
#include "runs/run_folder.h"

enum { BLOCK_FLOATS = 4096 };

static ls_status diff_records(const char *const runs[2], FILE *out, int *differences)
{
    json_t *records[2] = {NULL, NULL};
    ls_status status = ls_record_read(&records[0], runs[0]);
    if (status == LS_OK)
        status = ls_record_read(&records[1], runs[1]);
    char *text = NULL;
    size_t size;
    FILE *lines = status == LS_OK ? open_memstream(&text, &size) : NULL;
    if (lines) {
        *differences += ls_record_differences(records[0], records[1], "", lines);
        fclose(lines);
        if (*differences)
            fprintf(out, "The experiments differ:\n%s", text);
        ls_record_environments(records[0], records[1], out);
    }
    free(text);
    json_decref(records[0]);
    json_decref(records[1]);
    return status == LS_OK && !lines ? LS_OUT_OF_MEMORY() : status;
}

static int diff_logs(const char *const runs[2], FILE *out)
{
    FILE *files[2];
    char *lines[2] = {NULL, NULL};
    size_t sizes[2];
    bool read[2];
    for (int i = 0; i < 2; i++)
        files[i] = fopen(ls_path_join(runs[i], LS_METRICS_FILE).text, "re");
    do {
        for (int i = 0; i < 2; i++)
            read[i] = files[i] && getline(&lines[i], &sizes[i], files[i]) > 0;
    } while (read[0] && read[1] && strcmp(lines[0], lines[1]) == 0);
    if (read[0] || read[1]) {
        json_t *line = json_loads(lines[read[0] ? 0 : 1], 0, NULL);
        fprintf(out, "The logs first differ at step %lld:\n", json_integer_value(json_object_get(line, "step")));
        json_decref(line);
        for (int i = 0; i < 2; i++) {
            const char *text = read[i] ? lines[i] : "has not got this far";
            fprintf(out, "  %s: %.*s\n", runs[i], (int)strcspn(text, "\n"), text);
        }
    }
    for (int i = 0; i < 2; i++) {
        free(lines[i]);
        if (files[i])
            fclose(files[i]);
    }
    return read[0] || read[1];
}

static int64_t value_count(const json_t *tensor)
{
    uint64_t count = 1;
    size_t axis;
    json_t *length;
    json_array_foreach(json_object_get(tensor, "shape"), axis, length)
    {
        count *= (uint64_t)json_integer_value(length);
    }
    return (int64_t)count;
}

static bool same_field(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* A run of lockstep.torch may hold tensors of any type. Only float32 ones are given a distance. */
static ls_status diff_tensor(const ls_safetensors files[2], const char *name, FILE *out, int *differences)
{
    const json_t *a = json_object_get(files[0].tensors, name), *b = json_object_get(files[1].tensors, name);
    const ls_range extents[] = {ls_safetensors_extent(a), ls_safetensors_extent(b)};
    const int64_t bytes = extents[0].end - extents[0].begin;
    const bool alike =
        a && b && bytes == extents[1].end - extents[1].begin && same_field(a, b, "shape") && same_field(a, b, "dtype");
    const bool floats = alike && strcmp(json_string_value(json_object_get(a, "dtype")), "F32") == 0;
    const int64_t ratio = bytes / ls_max(value_count(a), 1), width = ratio == 2 || ratio == 4 || ratio == 8 ? ratio : 1;
    int64_t unequal = 0;
    float furthest = 0;
    for (int64_t at = 0; alike && at < bytes; at += BLOCK_FLOATS * (int64_t)sizeof(float)) {
        float blocks[2][BLOCK_FLOATS] = {0};
        const char *const first = (const char *)blocks[0], *const second = (const char *)blocks[1];
        const int64_t size = ls_min(sizeof blocks[0], bytes - at);
        for (int i = 0; i < 2; i++)
            LS_TRY(ls_safetensors_bytes(&files[i], extents[i].begin + at, blocks[i], size));
        if (memcmp(first, second, (size_t)size) == 0)
            continue;
        for (int64_t i = 0; i < size; i += width)
            unequal += memcmp(first + i, second + i, (size_t)width) != 0;
        for (int i = 0; floats && i < BLOCK_FLOATS; i++)
            furthest = fmaxf(furthest, fabsf(blocks[0][i] - blocks[1][i]));
    }
    if (alike && !unequal)
        return LS_OK;
    if (!(*differences)++)
        fputs("The tensors differ:\n", out);
    if (floats)
        fprintf(out, "  %s: %ld of %ld values, by up to %.3g\n", name, unequal, bytes / width, (double)furthest);
    else if (alike)
        fprintf(out, "  %s: %ld of %ld values\n", name, unequal, bytes / width);
    else if (a && b)
        fprintf(out, "  %s: in %s\n", name, same_field(a, b, "dtype") ? "shape" : "type");
    else
        fprintf(out, "  %s: only in %s\n", name, files[a ? 0 : 1].path.text);
    return LS_OK;
}

static ls_status diff_models(ls_safetensors files[2], const char *const runs[2], FILE *out, int *differences)
{
    for (int i = 0; i < 2; i++) {
        const ls_path path = ls_path_join(runs[i], LS_MODEL_FILE);
        if (!ls_exists(path.text)) {
            fprintf(out, "%s has no " LS_MODEL_FILE " yet.\n", runs[i]);
            ++*differences;
            return LS_OK;
        }
        LS_TRY(ls_safetensors_open(&files[i], path.text));
    }
    const char *name;
    json_t *tensor;
    for (int i = 0; i < 2; i++)
        json_object_foreach (files[i].tensors, name, tensor) {
            if (i == 0 || !json_object_get(files[0].tensors, name))
                LS_TRY(diff_tensor(files, name, out, differences));
        }
    return LS_OK;
}

ls_status ls_diff(const char *run_a, const char *run_b, FILE *out, bool *identical)
{
    const char *const runs[] = {run_a, run_b};
    int settings = 0, tensors = 0;
    LS_TRY(diff_records(runs, out, &settings));
    const int logs = diff_logs(runs, out);
    ls_safetensors files[2] = {0};
    const ls_status status = diff_models(files, runs, out, &tensors);
    ls_safetensors_close(&files[0]);
    ls_safetensors_close(&files[1]);
    *identical = status == LS_OK && !settings && !logs && !tensors;
    if (*identical)
        fprintf(out, "%s and %s are identical: the same experiment, every logged step and every weight.\n", run_a,
                run_b);
    return status;
}
