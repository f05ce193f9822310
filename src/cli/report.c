#include "cli/report.h"

ls_status ls_report_command(int count, char *const *words)
{
    return LS_FAIL(LS_BAD_INPUT, "report is not built yet");
}
