#include "base/missed.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"

static _Thread_local ls_first_error missed;

void ls_note_missed(const char *path)
{
    const int cause = errno;
    if (cause != ENOENT && cause != ENOTDIR && cause != EACCES && cause != EPERM)
        ls_first_error_keep(&missed, LS_FAIL(LS_FAILED, "cannot read %s: %s", path, strerror(cause)));
    errno = cause;
}

ls_status ls_unless_missed(ls_status status)
{
    const ls_status raised = ls_first_error_raise(&missed);
    missed.status = LS_OK;
    return raised == LS_OK ? status : raised;
}
