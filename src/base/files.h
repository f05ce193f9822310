/* Paths, and files that appear whole or not at all. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "base/common.h"

typedef struct ls_path {
    char text[PATH_MAX];
} ls_path;

/* A path that is too long comes out empty, which every file operation then refuses. */
ls_path ls_path_join(const char *folder, const char *name);
ls_path ls_path_parent(const char *path);
/* What a user would call the data at this path; empty if it is NULL or not there. */
ls_path ls_data_name(const char *data);
/* PARENT/RECIPE-DATA, for a run whose folder was not named. */
ls_path ls_run_path(const char *parent, const char *recipe, const char *data);
bool ls_same_file(const char *a, const char *b);
bool ls_exists(const char *path);
bool ls_is_folder(const char *path);
ls_status ls_make_folders(const char *path);
/* Whether it names a file within a folder, and leads nowhere else. NULL does not. */
bool ls_is_plain_name(const char *name);

/* A file of at most `limit` bytes, and then a zero. The caller frees it. */
ls_status ls_read_whole(char **out, size_t *size, const char *path, int64_t limit);

/* The lock file of a run's folder. Readers pass over folders that have one, so a run may lie inside its own data. */
#define LS_RUN_MARKER ".lockstep"
#define LS_PARTIAL_SUFFIX ".partial"

/* A file that is written as PATH.partial. */
typedef struct ls_draft {
    FILE *file;
    ls_path path;
} ls_draft;

ls_status ls_draft_open(ls_draft *draft, const char *path);
/* Flushes it to the disk and renames it over its path; or removes it, if `status` or any write has failed. */
ls_status ls_draft_close(ls_draft *draft, ls_status status);
/* Both, around a call of `write` or around these bytes. */
ls_status ls_write_atomically(const char *path, void (*write)(FILE *file, const void *context), const void *context);
ls_status ls_write_whole(const char *path, const void *bytes, size_t size);
/* Whether the file is there, with just the bytes that `write` gives. */
ls_status ls_file_compare(const char *path, void (*write)(FILE *file, const void *context), const void *context,
                          bool *same);

/* Reals are written with this many digits, so that 0.001 reads as typed. ls_json_rounded gives what is read back. */
#define LS_JSON_DIGITS JSON_REAL_PRECISION(15)
double ls_json_rounded(double value);
/* 64 bits as hexadecimal text, since JSON's integers are signed. */
json_t *ls_json_hash(uint64_t hash);
uint64_t ls_json_hash_value(const json_t *text);
uint64_t ls_json_fingerprint(const json_t *json, uint64_t so_far);

/* Refuses a text, of the file at `path`, whose values would not fit in memory: `{},` takes 80 times its size. */
ls_status ls_json_check_room(const char *text, size_t size, const char *path);
ls_status ls_json_read(json_t **out, const char *path);
ls_status ls_json_write(const char *path, const json_t *json);
/* Appends one line, and releases `json`. */
ls_status ls_json_append(FILE *file, const char *name, json_t *json);
