/* A fault of memory, in the programs that only tests run. FLIPPED_BIT="RANK STEP WHAT" changes one bit in that
 * step's update: of the first weight (w), of its gradient (g) or of its second moment (m). */
#include <stdlib.h>

#include "engine/optimiser.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
ls_status __real_ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double *norm);
ls_status __wrap_ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double *norm);
/* NOLINTEND(bugprone-reserved-identifier) */

static void flip(ls_device *device, float *value, uint32_t bit)
{
    uint32_t bits;
    ls_download(device, &bits, value, sizeof bits);
    ls_wait(device);
    bits ^= bit;
    ls_upload(device, value, &bits, sizeof bits);
    ls_wait(device);
}

ls_status __wrap_ls_optimiser_step(ls_optimiser *optimiser, ls_engine *engine, const ls_batch *batch, double *norm)
{
    char *fault = getenv("FLIPPED_BIT");
    const bool due =
        fault && strtol(fault, &fault, 10) == engine->spec.group->rank && strtol(fault, &fault, 10) == batch->step;
    const ls_slot *slot = ls_slot_of(&engine->replica, engine->replica.model->weights[0]);
    if (due && fault[1] != 'm')
        flip(ls_engine_device(engine), fault[1] == 'w' ? slot->value : slot->gradient, 1 << 22);
    const ls_status status = __real_ls_optimiser_step(optimiser, engine, batch, norm);
    if (due && fault[1] == 'm')
        flip(ls_engine_device(engine), optimiser->second[0], 1);
    return status;
}
