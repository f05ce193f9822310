/* A text file, read one line at a time. It takes any line ending, and drops byte order marks. */
#pragma once

#include <stdio.h>

#include "base/common.h"

enum { LS_MAX_LINE_BYTES = 64 << 20 };

typedef struct ls_lines {
    const char *path;
    int64_t line;
    char *text; /* the present line, which the caller may change; NULL after the last */
    int64_t length;
    FILE *file;
    char *buffer;
    int64_t room, at, end;
} ls_lines;

/* Refuses a folder, a pipe or a device, which may never begin or never end. */
ls_status ls_check_file(const char *path);
/* The same, and a file of more than `most_mib`. `advice` says what to do about that. */
ls_status ls_check_size(const char *path, int64_t most_mib, const char *advice);

/* Close it even if this fails. A zeroed struct may be closed. */
ls_status ls_lines_open(ls_lines *lines, const char *path);
/* Takes a pipe too, such as /dev/stdin. */
ls_status ls_lines_open_any(ls_lines *lines, const char *path);
ls_status ls_lines_next(ls_lines *lines);
/* Passes over blank lines. */
ls_status ls_lines_next_filled(ls_lines *lines);
void ls_lines_close(ls_lines *lines);

/* Ends the first word at or after `*rest` with a NUL, and moves `*rest` past it. NULL if there is none. */
char *ls_next_word(char **rest);

/* Refuses a file whose first bytes, which a NUL follows, are UTF-16 or binary. */
ls_status ls_check_text(const char *path, const char *start, int64_t size);

/* `source` is anything with a path and a line. */
#define LS_LINE_FAIL(source, format, ...)                                                                              \
    LS_FAIL(LS_BAD_INPUT, "%s, line %ld: " format, (source)->path, (source)->line, __VA_ARGS__)
