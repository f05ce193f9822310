#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char latest[LS_MESSAGE_SIZE];

const char *ls_error(void)
{
    return latest;
}

void ls_set_error(const char *format, ...)
{
    char message[LS_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(latest, message, strlen(message) + 1);
}

void ls_first_error_keep(ls_first_error *error, ls_status status)
{
    if (error->status != LS_OK || status == LS_OK)
        return;
    error->status = status;
    snprintf(error->message, sizeof error->message, "%s", latest);
}

ls_status ls_first_error_raise(const ls_first_error *error)
{
    return error->status == LS_OK ? LS_OK : LS_FAIL(error->status, "%s", error->message);
}
