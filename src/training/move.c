/* Taking a run to other cards. Its ranks end, and new ones start from the state that the first has kept on the host. */
#include <string.h>

#include "training/trainer.h"

static ls_status copy_state(ls_trainer *t, bool outward)
{
    ls_device *device = ls_engine_device(&t->job.engine);
    ls_mirror state;
    int count = 0;
    ls_status status = ls_checkpoint_list(&state, t, &count);
    int64_t bytes = 0;
    for (int i = 0; status == LS_OK && i < count; i++)
        bytes += ls_array_bytes(&state.arrays[i]);
    if (status == LS_OK && outward && !(t->luggage = ls_arena_take(&t->luggage_room, bytes)))
        status = LS_OUT_OF_MEMORY();
    char *at = t->luggage;
    for (int i = 0; status == LS_OK && i < count; at += ls_array_bytes(&state.arrays[i++])) {
        const int64_t size = ls_array_bytes(&state.arrays[i]);
        if (!state.memory[i])
            memcpy(outward ? at : state.arrays[i].data, outward ? state.arrays[i].data : at, (size_t)size);
        else if (outward)
            ls_download(device, at, state.memory[i], size);
        else
            ls_upload(device, state.memory[i], at, size);
    }
    ls_mirror_close(&state);
    return status;
}

ls_status ls_trainer_leave(ls_trainer *t)
{
    ls_engine *engine = &t->job.engine;
    ls_engine_gather_carried(engine, t->carried, t->carried_samples);
    LS_TRY(ls_link_await(&engine->link, LS_OK));
    LS_TRY(ls_link_await(&engine->link, ls_leads(t) ? copy_state(t, true) : LS_OK));
    t->moving = true;
    return LS_OK;
}

ls_status ls_trainer_arrive(ls_trainer *t)
{
    ls_engine *engine = &t->job.engine;
    const ls_standing evaluated = t->now;
    LS_TRY(ls_link_await(&engine->link, ls_leads(t) ? copy_state(t, false) : LS_OK));
    const ls_status status = ls_checkpoint_share(t);
    t->now = evaluated;
    LS_TRY(status);
    ls_engine_refresh(engine);
    LS_TRY(ls_link_await(&engine->link, LS_OK));
    ls_arena_free(&t->luggage_room);
    t->moving = false;
    return LS_OK;
}
