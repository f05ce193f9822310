#include "engine/dealing.h"

/* sizes[g] becomes the size of all this rank's grains before its g-th. */
static void add_up_sizes(int64_t *sizes, const ls_pass *pass, ls_range own)
{
    const ls_cut cut = ls_stage_cut(pass->replica, pass->stage, pass->batch);
    ls_cursor cursor = ls_tape_cursor(&(ls_tape){.pass = pass});
    sizes[0] = 0;
    for (int64_t g = own.begin, total = 0; g < own.end; sizes[++g - own.begin] = total)
        for (int64_t item = ls_cut_at(cut, g); item < ls_cut_at(cut, g + 1); item++)
            total += pass->replica->model->stages[pass->stage].size(pass->self, ls_cursor_at(&cursor, item));
}

/* Where a worker's share ends if it is to hold its part of the sizes. */
static int64_t end_by_size(const ls_shares *shares, int worker, const int64_t *sizes, ls_range left)
{
    double so_far = 0, all = 0;
    for (int m = 0; m < shares->count; m++) {
        all += shares->members[m].weight;
        so_far = m <= worker ? all : so_far;
    }
    const double aim = (double)sizes[left.end] * so_far / all;
    int64_t end = left.begin;
    while (end < left.end && (worker == shares->count - 1 || (double)(sizes[end] + sizes[end + 1]) / 2 <= aim))
        end++;
    return end;
}

/* Both write where each micro-batch begins and where the last ends, and give their count. */
static int64_t cut_evenly(int64_t *cuts, ls_range grains, int64_t most)
{
    const int64_t count = ls_ceil_div(grains.end - grains.begin, most);
    cuts[0] = grains.begin;
    for (int64_t m = 0; m < count; m++)
        cuts[m + 1] = grains.begin + ls_share(grains.end - grains.begin, count, m).end;
    return count;
}

static int64_t cut_by_size(int64_t *cuts, ls_range grains, const int64_t *sizes, int64_t most_size)
{
    int64_t count = 0;
    cuts[0] = grains.begin;
    for (int64_t g = grains.begin + 1; g <= grains.end; g++)
        if (g == grains.end || sizes[g + 1] - sizes[cuts[count]] > most_size)
            cuts[++count] = g;
    return count;
}

int ls_deal(ls_engine *engine, const ls_pass *pass)
{
    const ls_range own = ls_engine_share(engine, pass->grains);
    const int64_t grains = own.end - own.begin, most = ls_engine_micro_grains(engine, pass->stage);
    const int64_t *bounds = ls_shares_divide(&engine->worker_shares, grains);
    /* What keeps its tapes was given memory for a share by count. */
    const bool by_size = engine->largest_grain[pass->stage] && !pass->kept;
    if (by_size)
        add_up_sizes(engine->sizes, pass, own);
    int workers = 0;
    for (int64_t dealt = 0, *cuts = engine->cuts; dealt < grains; workers++) {
        ls_worker *worker = &engine->workers[workers];
        const ls_range left = {dealt, grains};
        dealt = by_size ? end_by_size(&engine->worker_shares, workers, engine->sizes, left) : bounds[workers + 1];
        const ls_range share = {left.begin, dealt};
        worker->first_grain = own.begin;
        worker->cuts = cuts;
        worker->micro_batches = by_size && !engine->placement.micro_batch_given && !engine->searching
                                    ? cut_by_size(cuts, share, engine->sizes, most * engine->largest_grain[pass->stage])
                                    : cut_evenly(cuts, share, most);
        cuts += worker->micro_batches;
        atomic_store(&worker->taken, 0);
    }
    return workers;
}

ls_range ls_dealt_items(const ls_worker *owner, const ls_pass *pass, int64_t micro_batch)
{
    const ls_cut cut = ls_stage_cut(pass->replica, pass->stage, pass->batch);
    return (ls_range){ls_cut_at(cut, owner->first_grain + owner->cuts[micro_batch]),
                      ls_cut_at(cut, owner->first_grain + owner->cuts[micro_batch + 1])};
}
