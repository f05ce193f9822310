#include "report/log.h"

#include <math.h>

#include "runs/run_folder.h"

#define LAST_STEP 1e15

ls_status ls_log_open(ls_log *log, const char *run, const char *name)
{
    *log = (ls_log){.path = ls_path_join(run, name)};
    return ls_exists(log->path.text) ? ls_run_open_log(&log->lines, log->path.text) : LS_OK;
}

/* The reader has put a NUL in the place of each line's ending, so only a last line without one reaches its end. */
static bool is_unfinished(const ls_lines *lines)
{
    return lines->text + lines->length == lines->buffer + lines->end;
}

ls_status ls_log_next(ls_log *log)
{
    ls_lines *lines = &log->lines;
    json_decref(log->entry);
    log->entry = NULL;
    const ls_status status = lines->file ? ls_lines_next_filled(lines) : LS_OK;
    if (status == LS_BAD_INPUT ? lines->end - lines->at > LS_MAX_LINE_BYTES
                               : lines->text && lines->length > LS_MAX_LOG_LINE)
        return LS_LINE_FAIL(lines, "a line of a log may take %d KiB at most", LS_MAX_LOG_LINE >> 10);
    if (status != LS_OK || !lines->text)
        return status;
    json_error_t error;
    json_t *entry = json_loadb(lines->text, (size_t)lines->length,
                               JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!entry && json_error_code(&error) == json_error_out_of_memory)
        return LS_OUT_OF_MEMORY();
    if (!entry)
        return is_unfinished(lines) ? LS_OK : LS_LINE_FAIL(lines, "it is damaged (%s)", error.text);
    const json_t *step = json_object_get(entry, "step");
    const double number = json_is_real(step) ? json_real_value(step) : -1;
    if (number < 0 || number > LAST_STEP || number != floor(number)) {
        json_decref(entry);
        return LS_LINE_FAIL(lines, "%s", "it is damaged (it has no step's number)");
    }
    log->entry = entry;
    log->step = (int64_t)number;
    log->whole_lines = lines->line;
    return LS_OK;
}

void ls_log_close(ls_log *log)
{
    json_decref(log->entry);
    log->entry = NULL;
    ls_lines_close(&log->lines);
}

const char *ls_text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
