#include "training/trainer.h"

ls_status ls_verify(const char *run, const ls_settings *settings, FILE *out, bool *confirmed)
{
    return LS_FAIL(LS_BAD_INPUT, "verify is not built yet");
}
