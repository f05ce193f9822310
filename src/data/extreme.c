#include "data/extreme.h"

#include <math.h>
#include <string.h>

#include "data/numbers.h"
#include "data/table.h"

static bool read_sizes(const char *line, int64_t sizes[3])
{
    char copy[80], *rest = copy;
    snprintf(copy, sizeof copy, "%.*s", (int)strcspn(line, "\r\n"), line);
    for (int i = 0; i < 3; i++) {
        const char *word = ls_next_word(&rest);
        if (!word || (sizes[i] = ls_parse_count(word)) < 0)
            return false;
    }
    return !ls_next_word(&rest);
}

bool ls_looks_extreme(const char *start)
{
    int64_t sizes[3];
    const char *at = start + strspn(start, "\xEF\xBB\xBF \t\r\n");
    for (int lines = 0; *at && lines <= LS_MAX_TITLE_LINES; lines++) {
        const bool is_header = read_sizes(at, sizes);
        at += strcspn(at, "\r\n");
        if (is_header)
            return strchr(at, ':') != NULL;
        at += strspn(at, " \t\r\n");
    }
    return false;
}

ls_status ls_extreme_open(ls_extreme *file, const char *path)
{
    *file = (ls_extreme){0};
    LS_TRY(ls_lines_open(&file->lines, path));
    for (int lines = 0; lines <= LS_MAX_TITLE_LINES; lines++) {
        int64_t sizes[3];
        LS_TRY(ls_lines_next_filled(&file->lines));
        if (!file->lines.text)
            break;
        if (read_sizes(file->lines.text, sizes)) {
            file->rows = sizes[0];
            file->features = sizes[1];
            file->labels = sizes[2];
            return LS_OK;
        }
    }
    return LS_FAIL(LS_BAD_INPUT,
                   "%s does not start with its counts of rows, features and labels, as in \"4880 1836 159\"", path);
}

/* A blank line is a row with nothing in it only if the count of rows needs it, which takes a second look. */
static ls_status count_blank_rows(ls_extreme *file)
{
    ls_extreme again;
    ls_status status = ls_extreme_open(&again, file->lines.path);
    int64_t filled = 0, inner_blanks = 0, blanks = 0;
    while (status == LS_OK && (status = ls_lines_next(&again.lines)) == LS_OK && again.lines.text) {
        const bool is_blank = !ls_next_word(&again.lines.text);
        filled += !is_blank;
        blanks += is_blank;
        inner_blanks = is_blank ? inner_blanks : blanks;
    }
    ls_lines_close(&again.lines);
    const int64_t lacking = file->rows - filled;
    file->blank_rows = lacking >= inner_blanks ? lacking : 0;
    return status;
}

ls_status ls_extreme_next(ls_extreme *file, bool *found)
{
    char *text;
    do {
        LS_TRY(ls_lines_next(&file->lines));
        if (!(*found = file->lines.text != NULL))
            return file->rows_read == file->rows
                       ? LS_OK
                       : LS_FAIL(LS_BAD_INPUT,
                                 "%s has %ld rows, but its first line says %ld; is it cut short or joined?",
                                 file->lines.path, file->rows_read, file->rows);
        text = file->lines.text + strspn(file->lines.text, " \t");
        if (!*text && !file->blank_lines++)
            LS_TRY(count_blank_rows(file));
    } while (!*text && file->blank_lines > file->blank_rows);
    file->rows_read++;
    /* The features start with the first word that has a colon. */
    char *features = text + strcspn(text, ":");
    while (*features && features > text && !strchr(" \t", features[-1]))
        features--;
    file->feature_text = features;
    file->label_text = features > text ? text : NULL;
    if (*features && features > text)
        features[-1] = '\0';
    return LS_OK;
}

static ls_status take_id(ls_extreme *file, const char *word, const char *what, int64_t count, int32_t *id)
{
    const int64_t number = ls_parse_count(word);
    if (number < 0)
        return LS_LINE_FAIL(&file->lines, "\"%.60s\" is not the number of a %s. A row reads like \"3,7 0:0.5 12:1\"",
                            word, what);
    if (number >= ls_min(count, INT32_MAX))
        return LS_LINE_FAIL(&file->lines, "%s %ld is past the last: the first line says %ld, and they count from 0",
                            what, number, count);
    *id = (int32_t)number;
    return LS_OK;
}

ls_status ls_extreme_label(ls_extreme *file, int32_t *label)
{
    char *rest = NULL;
    *label = -1;
    while (file->label_text && !(rest && rest[strspn(rest, " \t")]))
        rest = strsep(&file->label_text, ",");
    const char *word = rest ? ls_next_word(&rest) : NULL, *stray = word ? ls_next_word(&rest) : NULL;
    if (stray)
        return LS_LINE_FAIL(&file->lines, "\"%.60s\" is neither a label after a comma nor a FEATURE:VALUE pair", stray);
    return word ? take_id(file, word, "label", file->labels, label) : LS_OK;
}

ls_status ls_extreme_feature(ls_extreme *file, int32_t *feature, float *value)
{
    char *word = ls_next_word(&file->feature_text), *colon = word ? strchr(word, ':') : NULL;
    *feature = -1;
    if (!word)
        return LS_OK;
    if (!colon || !isfinite(*value = ls_parse_float(colon + 1)))
        return LS_LINE_FAIL(&file->lines, "\"%.60s\" is not a FEATURE:VALUE pair, such as 12:0.5, within float32",
                            word);
    *colon = '\0';
    return take_id(file, word, "feature", file->features, feature);
}
