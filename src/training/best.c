/* The best weights wait in a file that has no name. To be loaded or scored, between steps, they borrow the
 * gradients' memory. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runs/run_folder.h"
#include "training/trainer.h"

ls_status ls_best_open(ls_trainer *t)
{
    const ls_model *model = t->job.model;
    t->best = ls_arena_take(&t->arena, model->weight_count * (int64_t)sizeof(float *));
    if (!t->best)
        return LS_OUT_OF_MEMORY();
    for (int i = 0; i < model->weight_count; i++) {
        const ls_slot *slot = ls_slot_of(&t->job.engine.replica, model->weights[i]);
        t->best[i] = model->weights[i]->constant
                         ? ls_arena_take(&t->memory, ls_slot_size(slot) * (int64_t)sizeof(float))
                         : slot->gradient;
        if (!t->best[i])
            return ls_no_room(t->memory.heap);
    }
    return LS_OK;
}

void ls_best_borrow(ls_trainer *t)
{
    const ls_model *model = t->job.model;
    for (int i = 0; i < model->weight_count; i++) /* so that the next step clears it */
        ls_slot_of(&t->job.engine.replica, model->weights[i])->has_gradient = !model->weights[i]->constant;
}

static ls_status transfer(ls_trainer *t, float *const *values, bool outward)
{
    const ls_model *model = t->job.model;
    ls_status status = LS_OK;
    rewind(t->best_file);
    for (int i = 0; status == LS_OK && i < model->weight_count; i++) {
        ls_mirror one;
        ls_mirror_open(&one, ls_engine_device(&t->job.engine), 1);
        ls_mirror_add(&one, ls_weight_array(model->weights[i], "", values[i]), true);
        status = outward ? ls_mirror_download(&one, 1) : ls_mirror_check(&one);
        const size_t bytes = (size_t)ls_weight_size(model->weights[i]) * sizeof(float);
        if (status == LS_OK && (outward ? fwrite(one.arrays->data, bytes, 1, t->best_file) != 1 || fflush(t->best_file)
                                        : fread(one.arrays->data, bytes, 1, t->best_file) != 1))
            status = LS_FAIL(LS_FAILED, "cannot %s the best weights in %s: %s", outward ? "write" : "read", t->run.text,
                             strerror(errno));
        if (status == LS_OK && !outward)
            status = ls_mirror_upload(&one, 1);
        ls_mirror_close(&one);
    }
    return status;
}

ls_status ls_best_keep(ls_trainer *t, float *const *values)
{
    if (!t->best_file) {
        const ls_path path = ls_run_scratch(t->run.text, 0);
        t->best_file = t->verifies ? tmpfile() : fopen(path.text, "w+e");
        if (!t->best_file || (!t->verifies && unlink(path.text) != 0))
            return LS_FAIL(LS_FAILED, "cannot keep the best weights of %s: %s", t->run.text, strerror(errno));
    }
    return transfer(t, values, true);
}

ls_status ls_best_share(ls_trainer *t)
{
    const ls_model *model = t->job.model;
    ls_link *link = &t->job.engine.link;
    ls_best_borrow(t);
    LS_TRY(ls_link_await(link, ls_leads(t) ? transfer(t, t->best, false) : LS_OK));
    for (int i = 0; i < model->weight_count; i++)
        ls_link_share(link, t->best[i], ls_weight_size(model->weights[i]) * (int64_t)sizeof(float));
    return LS_OK;
}
