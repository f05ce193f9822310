/* From the Trainer's flags to our settings. */
#include "base/settings.h"
#include "recipes/t5/t5.h"

ls_status t5_translate(ls_settings *settings)
{
    if (!ls_is_given(settings, "per-device-train-batch-size"))
        return LS_OK;
    const int64_t batch = ls_integer(settings, "nproc-per-node") * ls_integer(settings, "per-device-train-batch-size") *
                          ls_integer(settings, "gradient-accumulation-steps");
    char text[32];
    snprintf(text, sizeof text, "%ld", batch);
    return ls_set(settings, "batch", text);
}
