#include "data/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "data/lines.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are stored as they lie in memory");

enum { MAX_HEADER = 100000000, HASHED_BLOCK = 1 << 16 };

#define NOTE_KEY "lockstep_assets"

static const char *const dtype_names[] = {"F32", "I64", "F64"};

int64_t ls_array_bytes(const ls_array *array)
{
    return (array->dtype == LS_F32 ? 4 : 8) * array->shape[0] * (array->rank >= 2 ? array->shape[1] : 1);
}

static json_t *shape_of(const ls_array *array)
{
    static const char *const formats[] = {"[]", "[I]", "[II]", "[IIi]"};
    const json_int_t side = array->side;
    if (array->rank == 4)
        return json_pack("[IIII]", (json_int_t)array->shape[0], array->shape[1] / (side * side), side, side);
    return json_pack(formats[array->rank], (json_int_t)array->shape[0], (json_int_t)array->shape[1], 1);
}

/* A checksum starts from the note and the tensors' descriptions, and then takes each one's bytes a block at a time. */
static uint64_t hash_descriptions(const json_t *tensors, const char *note)
{
    return ls_json_fingerprint(tensors, note ? XXH3_64bits(note, strlen(note)) : 0);
}

/* Writes the tensors' bytes to `out`, or else adds them to `hash`. */
static ls_status go_through(const ls_contents *c, FILE *out, uint64_t *hash)
{
    char block[HASHED_BLOCK];
    int64_t offset = 0;
    for (const ls_array *array = c->arrays; array < c->arrays + c->count; array++) {
        const int64_t bytes = ls_array_bytes(array), most = out && array->data ? bytes : HASHED_BLOCK;
        for (int64_t at = 0, size; at < bytes && !(out && ferror(out)); at += size) {
            size = ls_min(most, bytes - at);
            if (!array->data && pread(c->rest, block, (size_t)size, offset) != size)
                return LS_FAIL(LS_FAILED, "cannot read back %s: %s", array->name, strerror(errno));
            offset += array->data ? 0 : size;
            const char *from = array->data ? (char *)array->data + at : block;
            if (out)
                fwrite(from, 1, (size_t)size, out);
            else
                *hash = XXH3_64bits_withSeed(from, (size_t)size, *hash);
        }
    }
    return LS_OK;
}

static ls_status compose_header(char **out, json_t *header, const ls_contents *c, const char *note)
{
    int failed = 0;
    json_int_t offset = 0;
    for (const ls_array *array = c->arrays; array < c->arrays + c->count; offset += ls_array_bytes(array++))
        failed |=
            json_object_set_new(header, array->name,
                                json_pack("{ss so s[II]}", "dtype", dtype_names[array->dtype], "shape", shape_of(array),
                                          "data_offsets", offset, offset + ls_array_bytes(array)));
    json_t *metadata = json_pack("{ss}", "format", "pt");
    failed |= note && json_object_set_new(metadata, NOTE_KEY, json_string(note));
    uint64_t hash = c->checked ? hash_descriptions(header, note) : 0;
    failed |= json_object_set_new(header, "__metadata__", metadata) || (c->checked && !hash);
    if (!failed && c->checked) {
        LS_TRY(go_through(c, NULL, &hash));
        failed = json_object_set_new(metadata, "checksum", ls_json_hash(hash));
    }
    failed = failed || (c->metadata && json_object_update(metadata, c->metadata));
    *out = failed ? NULL : json_dumps(header, JSON_COMPACT);
    if (*out && strlen(*out) > MAX_HEADER)
        return LS_FAIL(LS_FAILED,
                       "the vocabulary and other assets pass the %d bytes that a safetensors header holds; use fewer "
                       "features or words",
                       MAX_HEADER);
    return *out ? LS_OK : LS_FAIL(LS_FAILED, "cannot describe the tensors: out of memory, or a name is not UTF-8");
}

ls_status ls_safetensors_print(FILE *out, const ls_contents *c)
{
    json_t *header = json_object();
    char *note = json_object_size(c->note) ? json_dumps(c->note, JSON_COMPACT | JSON_SORT_KEYS) : NULL, *text = NULL;
    ls_status status = json_object_size(c->note) && !note ? LS_OUT_OF_MEMORY() : compose_header(&text, header, c, note);
    json_decref(header);
    free(note);
    if (text && status == LS_OK) {
        const int64_t length = ls_round_up((int64_t)strlen(text), 8);
        fwrite(&length, sizeof length, 1, out);
        fprintf(out, "%-*s", (int)length, text);
        status = go_through(c, out, NULL);
    }
    free(text);
    return status;
}

typedef struct printing {
    const ls_contents *contents;
    ls_status *status;
} printing;

static void print_contents(FILE *out, const void *context)
{
    const printing *p = context;
    *p->status = ls_safetensors_print(out, p->contents);
}

ls_status ls_safetensors_compare(const char *path, const ls_contents *contents, bool *same)
{
    ls_status status = LS_OK;
    LS_TRY(ls_file_compare(path, print_contents, &(printing){contents, &status}, same));
    return status;
}

ls_range ls_safetensors_extent(const json_t *tensor)
{
    const json_t *offsets = json_object_get(tensor, "data_offsets");
    return (ls_range){json_integer_value(json_array_get(offsets, 0)), json_integer_value(json_array_get(offsets, 1))};
}

ls_status ls_safetensors_bytes(const ls_safetensors *file, int64_t offset, void *out, int64_t size)
{
    for (int64_t done = 0, got; done < size; done += got) {
        got = pread(file->descriptor, (char *)out + done, (size_t)(size - done), file->data_start + offset + done);
        if (got <= 0)
            return got ? LS_FAIL(errno == EIO ? LS_FAILED : LS_BAD_INPUT, "cannot read %s: %s", file->path.text,
                                 strerror(errno))
                       : LS_FAIL(LS_BAD_INPUT, "%s is cut short", file->path.text);
    }
    return LS_OK;
}

static ls_status read_header(ls_safetensors *file, int64_t file_size)
{
    int64_t length = 0;
    if (file_size >= 8)
        LS_TRY(ls_safetensors_bytes(file, 0, &length, sizeof length));
    if (length < 2 || length > MAX_HEADER || length > file_size - 8)
        return LS_FAIL(LS_BAD_INPUT, "%s is not a safetensors file, or is cut short", file->path.text);
    char *text = malloc((size_t)length);
    ls_status status = text ? ls_safetensors_bytes(file, 8, text, length) : LS_OUT_OF_MEMORY();
    if (status == LS_OK)
        status = ls_json_check_room(text, (size_t)length, file->path.text);
    if (status == LS_OK)
        file->tensors = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, NULL);
    free(text);
    LS_TRY(status);
    if (!json_is_object(file->tensors))
        return LS_FAIL(LS_BAD_INPUT, "%s has a damaged safetensors header", file->path.text);
    const char *key;
    json_t *noted; /* which may be JSON again */
    json_object_foreach (json_object_get(file->tensors, "__metadata__"), key, noted)
        LS_TRY(ls_json_check_room(json_string_value(noted), json_string_length(noted), file->path.text));
    file->data_start = 8 + length;
    file->metadata = json_incref(json_object_get(file->tensors, "__metadata__"));
    json_object_del(file->tensors, "__metadata__");
    return LS_OK;
}

static int by_place(const void *a, const void *b)
{
    const ls_range *x = a, *y = b;
    return x->begin != y->begin ? (x->begin > y->begin) - (x->begin < y->begin) : (x->end > y->end) - (x->end < y->end);
}

static ls_status check_extents(const ls_safetensors *file, int64_t data_size, ls_range *extents)
{
    const char *name;
    json_t *tensor;
    size_t count = 0;
    json_object_foreach (file->tensors, name, tensor) {
        const ls_range extent = extents[count++] = ls_safetensors_extent(tensor);
        if (!json_is_string(json_object_get(tensor, "dtype")) || !json_is_array(json_object_get(tensor, "shape")) ||
            extent.begin < 0 || extent.end < extent.begin || extent.end > data_size)
            return LS_FAIL(LS_BAD_INPUT, "%s is damaged or cut short at the tensor %s", file->path.text, name);
    }
    qsort(extents, count, sizeof *extents, by_place);
    extents[count].begin = data_size;
    for (size_t i = 0; i <= count; i++)
        if (extents[i].begin != (i ? extents[i - 1].end : 0))
            return LS_FAIL(LS_BAD_INPUT, "%s is damaged: its tensors do not fill it", file->path.text);
    return LS_OK;
}

ls_status ls_safetensors_open(ls_safetensors *file, const char *path)
{
    *file = (ls_safetensors){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    snprintf(file->path.text, sizeof file->path.text, "%s", path);
    struct stat info;
    if (file->descriptor < 0 || fstat(file->descriptor, &info) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot open %s: %s", path, strerror(errno));
    LS_TRY(ls_check_file(path));
    LS_TRY(read_header(file, info.st_size));
    ls_range *extents = calloc(json_object_size(file->tensors) + 1, sizeof *extents);
    const ls_status status =
        extents ? check_extents(file, info.st_size - file->data_start, extents) : LS_OUT_OF_MEMORY();
    free(extents);
    return status;
}

ls_status ls_safetensors_open_checked(ls_safetensors *file, const char *path)
{
    LS_TRY(ls_safetensors_open(file, path));
    uint64_t hash = hash_descriptions(file->tensors, json_string_value(json_object_get(file->metadata, NOTE_KEY)));
    const char *name;
    json_t *tensor;
    json_object_foreach (file->tensors, name, tensor) {
        const ls_range extent = ls_safetensors_extent(tensor);
        for (int64_t at = extent.begin; at < extent.end; at += HASHED_BLOCK) {
            char block[HASHED_BLOCK];
            const int64_t size = ls_min(HASHED_BLOCK, extent.end - at);
            LS_TRY(ls_safetensors_bytes(file, at, block, size));
            hash = XXH3_64bits_withSeed(block, (size_t)size, hash);
        }
    }
    if (hash != ls_json_hash_value(json_object_get(file->metadata, "checksum")))
        return LS_FAIL(LS_BAD_INPUT, "%s is damaged: its checksum does not match", path);
    return LS_OK;
}

json_t *ls_safetensors_note(const ls_safetensors *file)
{
    const char *text = json_string_value(json_object_get(file->metadata, NOTE_KEY));
    return text ? json_loads(text, 0, NULL) : NULL;
}

void ls_safetensors_close(ls_safetensors *file)
{
    if (*file->path.text && file->descriptor >= 0)
        close(file->descriptor);
    json_decref(file->tensors);
    json_decref(file->metadata);
    *file = (ls_safetensors){0};
}

bool ls_safetensors_holds(const ls_safetensors *file, const ls_array *array)
{
    json_t *wanted = shape_of(array);
    const bool same = json_equal(wanted, json_object_get(json_object_get(file->tensors, array->name), "shape"));
    json_decref(wanted);
    return same;
}

static const char *dtype_of(const ls_safetensors *file, const char *name)
{
    return json_string_value(json_object_get(json_object_get(file->tensors, name), "dtype"));
}

/* `bytes` is what it takes if it is of a type that will do. */
static ls_status check_tensor(const ls_safetensors *file, const char *name, const ls_array *array, const char *types,
                              int64_t bytes)
{
    const json_t *tensor = json_object_get(file->tensors, name), *found = json_object_get(tensor, "shape");
    const ls_range extent = ls_safetensors_extent(tensor);
    json_t *wanted = shape_of(array);
    const bool fits = bytes >= 0 && json_equal(wanted, found);
    char wanted_text[64] = "", found_text[64] = "";
    json_dumpb(wanted, wanted_text, sizeof wanted_text - 1, 0);
    json_dumpb(found, found_text, sizeof found_text - 1, 0);
    json_decref(wanted);
    if (!fits)
        return LS_FAIL(LS_BAD_INPUT, "%s holds %s as %s %s, but this model needs %s %s", file->path.text, name,
                       dtype_of(file, name), found_text, types, wanted_text);
    if (extent.end - extent.begin != bytes)
        return LS_FAIL(LS_BAD_INPUT, "%s is damaged at the tensor %s", file->path.text, name);
    return LS_OK;
}

ls_status ls_safetensors_read(const ls_safetensors *file, const ls_array *array)
{
    const json_t *tensor = json_object_get(file->tensors, array->name);
    if (!tensor)
        return LS_FAIL(LS_BAD_INPUT, "%s has no tensor %s", file->path.text, array->name);
    const char *type = dtype_names[array->dtype];
    LS_TRY(check_tensor(file, array->name, array, type,
                        strcmp(dtype_of(file, array->name), type) == 0 ? ls_array_bytes(array) : -1));
    return ls_safetensors_bytes(file, ls_safetensors_extent(tensor).begin, array->data, ls_array_bytes(array));
}

/* -1 for any other type. */
static int64_t float_size(const char *dtype)
{
    return strcmp(dtype, "F32") == 0 ? 4 : strcmp(dtype, "F16") == 0 || strcmp(dtype, "BF16") == 0 ? 2 : -1;
}

ls_status ls_safetensors_check_floats(const ls_safetensors *file, const char *name, const ls_array *wanted)
{
    const int64_t size = float_size(dtype_of(file, name));
    return check_tensor(file, name, wanted, size > 0 ? dtype_of(file, name) : "F32, F16 or BF16",
                        ls_array_bytes(wanted) / 4 * size);
}

int64_t ls_safetensors_float_count(const ls_safetensors *file, const char *name)
{
    const ls_range extent = ls_safetensors_extent(json_object_get(file->tensors, name));
    return (extent.end - extent.begin) / float_size(dtype_of(file, name));
}

static uint32_t widen_half(uint32_t half)
{
    const uint32_t sign = (half & 0x8000) << 16, exponent = half >> 10 & 31, fraction = half & 1023;
    if (exponent)
        return sign | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    const float subnormal = (float)fraction * 0x1p-24F;
    uint32_t bits;
    memcpy(&bits, &subnormal, sizeof bits);
    return sign | bits;
}

ls_status ls_safetensors_floats(const ls_safetensors *file, const char *name, int64_t first, float *out, int64_t count)
{
    const char *dtype = dtype_of(file, name);
    const int64_t size = float_size(dtype), begin = ls_safetensors_extent(json_object_get(file->tensors, name)).begin;
    const bool is_half = strcmp(dtype, "F16") == 0;
    LS_TRY(ls_safetensors_bytes(file, begin + first * size, out, count * size));
    for (int64_t i = count - 1; size == 2 && i >= 0; i--) { /* in place, so from the end */
        uint16_t narrow;
        memcpy(&narrow, (char *)out + 2 * i, sizeof narrow);
        const uint32_t bits = is_half ? widen_half(narrow) : (uint32_t)narrow << 16;
        memcpy(out + i, &bits, sizeof bits);
    }
    return LS_OK;
}
