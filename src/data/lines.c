#include "data/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

enum { BLOCK_BYTES = 1 << 16 };

ls_status ls_check_text(const char *path, const char *start, int64_t size)
{
    if (strncmp(start, "\xFF\xFE", 2) == 0 || strncmp(start, "\xFE\xFF", 2) == 0)
        return LS_FAIL(LS_BAD_INPUT, "%s is UTF-16, not UTF-8; convert it with `iconv -f UTF-16 -t UTF-8`", path);
    if (memchr(start, 0, (size_t)ls_min(size, 4096)))
        return LS_FAIL(LS_BAD_INPUT, "%s is a binary file or UTF-16, not UTF-8 text; unpack it, or save it as CSV",
                       path);
    return LS_OK;
}

ls_status ls_check_size(const char *path, int64_t most_mib, const char *advice)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (S_ISDIR(info.st_mode))
        return LS_FAIL(LS_BAD_INPUT, "%s is a folder; name the file in it", path);
    if (!S_ISREG(info.st_mode))
        return LS_FAIL(LS_BAD_INPUT, "%s is a pipe or a device; save it as a file", path);
    if (ls_ceil_div(info.st_size, LS_MIB) > most_mib)
        return LS_FAIL(LS_BAD_INPUT, "%s may take %ld MiB at most; %s", path, most_mib, advice);
    return LS_OK;
}

ls_status ls_check_file(const char *path)
{
    return ls_check_size(path, INT64_MAX, "");
}

/* Reads at least as much again as is kept, so that a long line is scanned only a few times. */
static ls_status fill(ls_lines *l)
{
    const int64_t kept = l->end - l->at, more = ls_max(kept, BLOCK_BYTES);
    char *buffer = ls_grow(l->buffer, &l->room, kept + more + 1, 1);
    if (!buffer)
        return LS_OUT_OF_MEMORY();
    l->buffer = memmove(buffer, buffer + l->at, (size_t)kept);
    l->at = 0;
    l->end = kept + (int64_t)fread(buffer + kept, 1, (size_t)more, l->file);
    buffer[l->end] = '\0';
    return ferror(l->file) ? LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", l->path, strerror(errno)) : LS_OK;
}

ls_status ls_lines_open_any(ls_lines *l, const char *path)
{
    *l = (ls_lines){.path = path, .file = fopen(path, "re")};
    if (!l->file)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    LS_TRY(fill(l));
    return ls_check_text(path, l->buffer, l->end);
}

ls_status ls_lines_open(ls_lines *l, const char *path)
{
    *l = (ls_lines){0};
    LS_TRY(ls_check_file(path));
    return ls_lines_open_any(l, path);
}

ls_status ls_lines_next(ls_lines *l)
{
    l->text = NULL;
    int64_t stop = l->at + (int64_t)strcspn(l->buffer + l->at, "\r\n");
    /* One byte past the ending shows whether a CR has an LF. */
    while (stop + 1 >= l->end && !feof(l->file) && stop - l->at <= LS_MAX_LINE_BYTES) {
        LS_TRY(fill(l));
        stop = (int64_t)strcspn(l->buffer, "\r\n");
    }
    if (l->at == l->end)
        return LS_OK;
    l->line++;
    char *text = l->buffer + l->at, *ending = l->buffer + stop;
    if (stop - l->at > LS_MAX_LINE_BYTES)
        return LS_LINE_FAIL(l, "a line may take %ld MiB at most; put each row on a line of its own",
                            LS_MAX_LINE_BYTES / LS_MIB);
    if (!*ending && stop != l->end)
        return LS_LINE_FAIL(l, "%s", "a NUL byte, so the file is damaged, or is not text");
    l->at = stop + (ending[0] == '\r' && ending[1] == '\n' ? 2 : ending[0] != '\0');
    *ending = '\0';
    l->text = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    l->length = ending - l->text;
    return LS_OK;
}

static bool is_space(char c)
{
    return c && (unsigned char)c <= ' ';
}

static char *past_spaces(char *text)
{
    while (is_space(*text))
        text++;
    return text;
}

ls_status ls_lines_next_filled(ls_lines *l)
{
    do
        LS_TRY(ls_lines_next(l));
    while (l->text && !*past_spaces(l->text));
    return LS_OK;
}

char *ls_next_word(char **rest)
{
    char *word = past_spaces(*rest), *end = word;
    while ((unsigned char)*end > ' ')
        end++;
    *rest = end + (*end != '\0');
    *end = '\0';
    return end > word ? word : NULL;
}

void ls_lines_close(ls_lines *l)
{
    if (l->file)
        fclose(l->file);
    free(l->buffer);
    *l = (ls_lines){0};
}
