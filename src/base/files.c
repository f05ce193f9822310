#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/machine.h"

static ls_path concatenate(const char *a, const char *b, const char *c)
{
    ls_path path;
    if (snprintf(path.text, sizeof path.text, "%s%s%s", a, b, c) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

ls_path ls_path_join(const char *folder, const char *name)
{
    const size_t length = strlen(folder);
    return concatenate(folder, length && folder[length - 1] == '/' ? "" : "/", name);
}

ls_path ls_path_parent(const char *path)
{
    ls_path copy = concatenate(path, "", "");
    return concatenate(dirname(copy.text), "", "");
}

ls_path ls_data_name(const char *data)
{
    static const char *const plain[] = {"input", "data", "train", "ratings", "u"};
    ls_path real;
    if (!data || !realpath(data, real.text))
        return (ls_path){""};
    const bool is_file = !ls_is_folder(real.text);
    char *name = strrchr(real.text, '/') + 1, *dot = strrchr(name, '.');
    if (is_file && dot && dot > name)
        *dot = '\0';
    for (size_t i = 0; is_file && name > real.text + 1 && i < LS_COUNT(plain); i++) {
        if (strcasecmp(name, plain[i]) == 0) {
            name[-1] = '\0';
            name = strrchr(real.text, '/') + 1;
            break;
        }
    }
    return concatenate(name, "", "");
}

ls_path ls_run_path(const char *parent, const char *recipe, const char *data)
{
    const ls_path name = ls_data_name(data);
    ls_path folder;
    snprintf(folder.text, sizeof folder.text, "%s/%s%s%.200s", parent, recipe, *name.text ? "-" : "", name.text);
    return folder;
}

bool ls_same_file(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

bool ls_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool ls_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

ls_status ls_make_folders(const char *path)
{
    ls_path prefix = concatenate(path, "/", "");
    for (char *slash = strchr(prefix.text + 1, '/'); *prefix.text && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix.text, 0777) != 0 && errno != EEXIST)
            return LS_FAIL(LS_BAD_INPUT, "cannot create the folder %s: %s", prefix.text, strerror(errno));
        *slash = '/';
    }
    return ls_is_folder(path) ? LS_OK : LS_FAIL(LS_BAD_INPUT, "%s is not a folder", path);
}

bool ls_is_plain_name(const char *name)
{
    return name && *name && *name != '.' && !strpbrk(name, "/\n") && strlen(name) < NAME_MAX;
}

ls_status ls_read_whole(char **out, size_t *size, const char *path, int64_t limit)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot open %s: %s", path, strerror(errno));
    if (!S_ISREG(info.st_mode) || info.st_size > limit)
        return LS_FAIL(LS_BAD_INPUT, "%s must be a file of at most %ld bytes", path, limit);
    FILE *file = fopen(path, "re");
    if (!file)
        return LS_FAIL(LS_BAD_INPUT, "cannot open %s: %s", path, strerror(errno));
    *size = (size_t)info.st_size;
    *out = calloc(*size + 1, 1);
    const bool whole = *out && fread(*out, 1, *size, file) == *size;
    fclose(file);
    if (whole)
        return LS_OK;
    free(*out);
    *out = NULL;
    return LS_FAIL(LS_FAILED, "cannot read %s: %s", path, strerror(errno));
}

static void sync_parent(const char *path)
{
    const int folder = open(ls_path_parent(path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

ls_status ls_draft_open(ls_draft *draft, const char *path)
{
    draft->path = concatenate(path, "", "");
    draft->file = fopen(concatenate(path, LS_PARTIAL_SUFFIX, "").text, "we");
    return draft->file ? LS_OK : LS_FAIL(LS_FAILED, "cannot write %s: %s", path, strerror(errno));
}

ls_status ls_draft_close(ls_draft *draft, ls_status status)
{
    const char *path = draft->path.text;
    const ls_path partial = concatenate(path, LS_PARTIAL_SUFFIX, "");
    FILE *file = draft->file;
    if (!file)
        return status;
    draft->file = NULL;
    const bool written = status == LS_OK && fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && written && rename(partial.text, path) == 0) {
        sync_parent(path);
        return LS_OK;
    }
    if (status == LS_OK)
        status = LS_FAIL(LS_FAILED, "cannot write %s: %s", path, strerror(errno));
    unlink(partial.text);
    return status;
}

ls_status ls_write_atomically(const char *path, void (*write)(FILE *file, const void *context), const void *context)
{
    ls_draft draft;
    LS_TRY(ls_draft_open(&draft, path));
    write(draft.file, context);
    return ls_draft_close(&draft, LS_OK);
}

ls_status ls_write_whole(const char *path, const void *bytes, size_t size)
{
    ls_draft draft;
    LS_TRY(ls_draft_open(&draft, path));
    fwrite(bytes, 1, size, draft.file);
    return ls_draft_close(&draft, LS_OK);
}

/* A write fails unless the file goes on with the same bytes. */
static ssize_t expect_bytes(void *file, const char *bytes, size_t size)
{
    char block[1 << 16];
    for (size_t at = 0, part; at < size; at += part) {
        part = (size_t)ls_min(sizeof block, (int64_t)(size - at));
        if (fread(block, 1, part, file) != part || memcmp(block, bytes + at, part) != 0)
            return 0;
    }
    return (ssize_t)size;
}

ls_status ls_file_compare(const char *path, void (*write)(FILE *file, const void *context), const void *context,
                          bool *same)
{
    *same = false;
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? LS_OK : LS_FAIL(LS_FAILED, "cannot read %s: %s", path, strerror(errno));
    FILE *expected = fopencookie(file, "w", (cookie_io_functions_t){.write = expect_bytes});
    const ls_status status = expected ? LS_OK : LS_OUT_OF_MEMORY();
    if (expected) {
        write(expected, context);
        *same = fflush(expected) == 0 && !ferror(expected) && getc(file) == EOF;
        fclose(expected);
    }
    fclose(file);
    return status;
}

double ls_json_rounded(double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    return strtod(text, NULL);
}

json_t *ls_json_hash(uint64_t hash)
{
    return json_sprintf("%016" PRIx64, hash);
}

uint64_t ls_json_hash_value(const json_t *text)
{
    return json_is_string(text) ? strtoull(json_string_value(text), NULL, 16) : 0;
}

uint64_t ls_json_fingerprint(const json_t *json, uint64_t so_far)
{
    char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
    const uint64_t hash = text ? XXH3_64bits_withSeed(text, strlen(text), so_far) : 0;
    free(text);
    return hash;
}

/* What Jansson takes for each kind of value, besides a text's own bytes. */
static int64_t parsed_bytes(const char *text, const char *end)
{
    enum { OBJECT = 224, ARRAY = 128, STRING = 64, NUMBER = 32, PLACE = 8 };
    int64_t bytes = 0;
    for (const char *at = text; at < end; at++) {
        if (*at == '"') {
            const char *start = at++;
            while (at < end && *at != '"')
                at += *at == '\\' && at + 1 < end ? 2 : 1;
            bytes += STRING + (at - start);
            if (at == end)
                break;
        } else if (*at == ',') {
            bytes += PLACE + (at > text && at[-1] >= '0' && at[-1] <= '9' ? NUMBER : 0);
        } else {
            bytes += *at == '{' ? OBJECT : *at == '[' ? ARRAY : 0;
        }
    }
    return bytes;
}

ls_status ls_json_check_room(const char *text, size_t size, const char *path)
{
    if (size <= LS_MIB)
        return LS_OK;
    const int64_t needed = (int64_t)size + parsed_bytes(text, text + size), memory = ls_machine_limits().memory;
    if (needed > memory)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s has so many JSON values that they need %ld MiB of memory, and there are %ld; is it the file "
                       "that you meant?",
                       path, needed / LS_MIB, memory / LS_MIB);
    return LS_OK;
}

ls_status ls_json_read(json_t **out, const char *path)
{
    char *text;
    size_t size;
    json_error_t error;
    *out = NULL;
    LS_TRY(ls_read_whole(&text, &size, path, 128 * LS_MIB));
    const ls_status room = ls_json_check_room(text, size, path);
    if (room == LS_OK)
        *out = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    free(text);
    LS_TRY(room);
    if (*out)
        return LS_OK;
    return LS_FAIL(LS_BAD_INPUT, "%s is damaged at line %d: %s", path, error.line, error.text);
}

ls_status ls_json_write(const char *path, const json_t *json)
{
    ls_draft draft;
    LS_TRY(ls_draft_open(&draft, path));
    const bool dumped = json_dumpf(json, draft.file, JSON_INDENT(2) | JSON_SORT_KEYS | LS_JSON_DIGITS) == 0;
    fputc('\n', draft.file);
    return ls_draft_close(&draft, dumped || ferror(draft.file) ? LS_OK : LS_OUT_OF_MEMORY());
}

ls_status ls_json_append(FILE *file, const char *name, json_t *json)
{
    if (!json)
        return LS_OUT_OF_MEMORY();
    const bool written = json_dumpf(json, file, LS_JSON_DIGITS) == 0 && fputc('\n', file) != EOF && fflush(file) == 0;
    json_decref(json);
    return written ? LS_OK : LS_FAIL(LS_FAILED, "cannot write %s: %s", name, strerror(errno));
}
