/* The safetensors format: a header's length, a JSON header, and the tensors' bytes. */
#pragma once

#include "base/files.h"

typedef enum ls_dtype { LS_F32, LS_I64, LS_F64 } ls_dtype;

typedef struct ls_array {
    char name[160];
    ls_dtype dtype;
    int rank;
    int64_t shape[2]; /* a third dimension is 1 */
    void *data;
    int64_t side; /* with rank 4, the second dimension is made of squares of this side */
} ls_array;

int64_t ls_array_bytes(const ls_array *array);

/* What a file is to hold, in this order. */
typedef struct ls_contents {
    const ls_array *arrays;
    int count;
    const json_t *note; /* unless NULL, kept in the metadata, as are the texts of `metadata` */
    json_t *metadata;
    bool checked; /* the format has no checksum, so this puts one there too */
    int rest;     /* a descriptor that holds the arrays whose data is NULL, one after another */
} ls_contents;

/* A write that fails shows in the stream. */
ls_status ls_safetensors_print(FILE *out, const ls_contents *contents);
/* Whether the file is there, with just those bytes. */
ls_status ls_safetensors_compare(const char *path, const ls_contents *contents, bool *same);

typedef struct ls_safetensors {
    ls_path path;
    int descriptor;
    int64_t data_start;
    json_t *tensors, *metadata;
} ls_safetensors;

/* Checks the whole header against the file. A zeroed struct may be closed. */
ls_status ls_safetensors_open(ls_safetensors *file, const char *path);
/* Also reads all of a file that was written `checked`, and compares its checksum. */
ls_status ls_safetensors_open_checked(ls_safetensors *file, const char *path);
void ls_safetensors_close(ls_safetensors *file);

/* The note that it was written with, for the caller to release; or NULL. */
json_t *ls_safetensors_note(const ls_safetensors *file);

/* Whether it has a tensor of that name and shape. */
bool ls_safetensors_holds(const ls_safetensors *file, const ls_array *array);
/* Fills `array->data` from the tensor of that name, which must have that type and shape. */
ls_status ls_safetensors_read(const ls_safetensors *file, const ls_array *array);

/* Where a tensor lies among the data, for reading it in parts. */
ls_range ls_safetensors_extent(const json_t *tensor);
ls_status ls_safetensors_bytes(const ls_safetensors *file, int64_t offset, void *out, int64_t size);

/* Tensors of F32, F16 or BF16, as float32. The check, of the shape of `wanted`, comes first. */
ls_status ls_safetensors_check_floats(const ls_safetensors *file, const char *name, const ls_array *wanted);
int64_t ls_safetensors_float_count(const ls_safetensors *file, const char *name);
ls_status ls_safetensors_floats(const ls_safetensors *file, const char *name, int64_t first, float *out, int64_t count);
