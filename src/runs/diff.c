#include "runs/diff.h"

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

static ls_status next_line(ls_lines *log, int64_t last, bool only_steps)
{
    while (log->file && log->line < last) {
        LS_TRY(ls_lines_next(log));
        if (!log->text || !only_steps || strstr(log->text, "\"fingerprint\":"))
            return LS_OK;
    }
    log->text = NULL;
    return LS_OK;
}

ls_status ls_find_parting(ls_parting *out, const char *const runs[2], const int64_t lines[2], bool only_steps)
{
    *out = (ls_parting){0};
    ls_lines *logs = out->logs;
    for (int i = 0; i < 2; i++) {
        out->paths[i] = ls_path_join(runs[i], LS_METRICS_FILE);
        if (lines[i] && ls_exists(out->paths[i].text))
            LS_TRY(ls_run_open_log(&logs[i], out->paths[i].text));
    }
    for (;; out->shared++) {
        for (int i = 0; i < 2; i++)
            LS_TRY(next_line(&logs[i], lines[i], only_steps));
        if (!logs[0].text || !logs[1].text || strcmp(logs[0].text, logs[1].text) != 0)
            break;
    }
    json_t *line = json_loads(logs[0].text ? logs[0].text : logs[1].text, 0, NULL);
    out->step = json_integer_value(json_object_get(line, "step"));
    json_decref(line);
    return LS_OK;
}

void ls_parting_close(ls_parting *parting)
{
    ls_lines_close(&parting->logs[0]);
    ls_lines_close(&parting->logs[1]);
}

static int64_t bytes_in(const ls_lines *log)
{
    return log->file ? ftell(log->file) : 0;
}

static ls_status diff_logs(const char *const runs[2], FILE *out, int *differences)
{
    ls_parting parting;
    const ls_status status = ls_find_parting(&parting, runs, (int64_t[]){INT64_MAX, INT64_MAX}, false);
    *differences = status == LS_OK && (parting.logs[0].text || parting.logs[1].text);
    if (*differences)
        fprintf(out, "The logs first differ at step %ld:\n", parting.step);
    for (int i = 0; *differences && i < 2; i++)
        fprintf(out, "  %s: %s\n", runs[i], parting.logs[i].text ? parting.logs[i].text : "has not got this far");
    if (status == LS_OK && !*differences && bytes_in(&parting.logs[0]) != bytes_in(&parting.logs[1])) {
        fputs("The logs have the same lines, but not the same bytes: an editor or a transfer has changed one.\n", out);
        *differences = 1;
    }
    ls_parting_close(&parting);
    return status;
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
    int settings = 0, logs = 0, tensors = 0;
    LS_TRY(diff_records(runs, out, &settings));
    LS_TRY(diff_logs(runs, out, &logs));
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
