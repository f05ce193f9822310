#include "collectives/link.h"

#include <stdio.h>
#include <string.h>

/* One failure brings on others, of the kinds before it here. */
enum { WELL, GAVE_UP, NCCL_FAILED, FAILED };

/* Each exchange costs the network's delay several times over, so small sums travel together, this many values at most.
 */
enum { PARCEL = 1 << 20 };

/* Each rank rounds a part of the total, so that 8 bytes a weight go out and only 4 come back. */
static void settle_part(ls_device *device, const ls_settle *sum, ls_range own, int64_t room)
{
    LS_LAUNCH(device, clear, sum->units, own.begin * (int64_t)sizeof(double));
    LS_LAUNCH(device, settle,
              &(ls_settle){sum->out + own.begin, sum->units + own.begin, own.end - own.begin, sum->unit});
    LS_LAUNCH(device, clear, sum->units + own.end, (room - own.end) * (int64_t)sizeof(double));
}

static void sum_directly(ls_link *link, const ls_settle *sums, int count)
{
    const int rank = link->group->rank, size = link->group->size;
    ls_continue_on(link->device, LS_EXCHANGE);
    ls_nccl_begin(&link->nccl);
    for (const ls_settle *sum = sums; sum < sums + count; sum++)
        ls_nccl_reduce_scatter(&link->nccl, sum->units, ls_ceil_div(sum->count, size));
    ls_nccl_end(&link->nccl);
    for (const ls_settle *sum = sums; sum < sums + count; sum++) {
        const int64_t each = ls_ceil_div(sum->count, size);
        settle_part(link->device, sum, (ls_range){rank * each, (rank + 1) * each}, size * each);
    }
    ls_nccl_begin(&link->nccl);
    for (const ls_settle *sum = sums; sum < sums + count; sum++)
        ls_nccl_all_gather(&link->nccl, sum->out, ls_ceil_div(sum->count, size));
    ls_nccl_end(&link->nccl);
    link->device->queue = LS_COMPUTE;
}

static ls_range divide_evenly(ls_link *link, int64_t count)
{
    const ls_transport *group = link->group;
    for (int rank = 0; rank <= group->size; rank++)
        link->bounds[rank] = ls_share(count, group->size, rank).begin;
    return ls_share(count, group->size, group->rank);
}

static bool goes_alone(const ls_settle *sum)
{
    return sum->count > PARCEL / 4;
}

/* On a CPU it needs no copy. */
static void sum_alone(ls_link *link, const ls_settle *sum)
{
    const bool apart = link->device != link->cpu;
    const ls_settle host = {apart ? link->values : sum->out, apart ? link->units : sum->units, sum->count, sum->unit};
    const ls_range own = divide_evenly(link, sum->count);
    ls_download(link->device, host.units, sum->units, sum->count * (int64_t)sizeof(double));
    if (apart)
        LS_LAUNCH(link->device, clear, sum->units, sum->count * (int64_t)sizeof(double));
    ls_wait(link->device);
    link->group->reduce_scatter(link->group, host.units, link->bounds);
    settle_part(link->cpu, &host, own, sum->count);
    link->group->all_gather(link->group, host.out, link->bounds);
    ls_upload(link->device, sum->out, host.out, sum->count * (int64_t)sizeof(float));
}

/* The values that it takes in a parcel. */
static int64_t packed(const ls_settle *sum)
{
    return goes_alone(sum) ? 0 : sum->count;
}

static void sum_in_parcel(ls_link *link, const ls_settle *first, const ls_settle *end)
{
    int64_t at = 0;
    for (const ls_settle *sum = first; sum < end; at += packed(sum++)) {
        const int64_t bytes = packed(sum) * (int64_t)sizeof(double);
        ls_download(link->device, link->units + at, sum->units, bytes);
        LS_LAUNCH(link->device, clear, sum->units, bytes);
    }
    if (!at)
        return;
    const ls_range own = divide_evenly(link, at);
    ls_wait(link->device);
    link->group->reduce_scatter(link->group, link->units, link->bounds);
    at = 0;
    for (const ls_settle *sum = first; sum < end; at += packed(sum++)) {
        const int64_t begin = ls_max(at, own.begin), count = ls_min(at + packed(sum), own.end) - begin;
        if (count > 0)
            LS_LAUNCH(link->cpu, settle, &(ls_settle){link->values + begin, link->units + begin, count, sum->unit});
    }
    link->group->all_gather(link->group, link->values, link->bounds);
    at = 0;
    for (const ls_settle *sum = first; sum < end; at += packed(sum++))
        ls_upload(link->device, sum->out, link->values + at, packed(sum) * (int64_t)sizeof(float));
}

static void sum_through_host(ls_link *link, const ls_settle *sums, int count)
{
    const ls_settle *first = sums;
    int64_t held = 0;
    for (const ls_settle *sum = sums; sum < sums + count; sum++) {
        if (goes_alone(sum))
            sum_alone(link, sum);
        if (held + packed(sum) > PARCEL) {
            sum_in_parcel(link, first, sum);
            first = sum;
            held = 0;
        }
        held += packed(sum);
    }
    sum_in_parcel(link, first, sums + count);
}

void ls_link_sum(ls_link *link, const ls_settle *sums, int count)
{
    if (link->direct)
        sum_directly(link, sums, count);
    else if (link->group->size > 1)
        sum_through_host(link, sums, count);
    else
        for (int i = 0; i < count; i++)
            LS_LAUNCH(link->device, settle, &sums[i]);
}

void ls_link_join(ls_link *link)
{
    if (link->direct) {
        link->device->queue = LS_EXCHANGE;
        ls_continue_on(link->device, LS_COMPUTE);
    }
}

void ls_link_gather(ls_link *link, float *values, const int64_t *bounds)
{
    const ls_transport *group = link->group;
    if (link->direct) { /* the parts may differ in length */
        ls_continue_on(link->device, LS_EXCHANGE);
        ls_nccl_begin(&link->nccl);
        for (int rank = 0; rank < group->size; rank++)
            ls_nccl_broadcast(&link->nccl, values + bounds[rank], bounds[rank + 1] - bounds[rank], rank);
        ls_nccl_end(&link->nccl);
        ls_link_join(link);
    } else if (group->size > 1) {
        float *host = link->device != link->cpu ? link->values : values;
        const int64_t first = bounds[group->rank], width = sizeof *values;
        ls_download(link->device, host + first, values + first, (bounds[group->rank + 1] - first) * width);
        ls_wait(link->device);
        group->all_gather(group, host, bounds);
        ls_upload(link->device, values, host, bounds[group->size] * width);
    }
}

void ls_link_share(ls_link *link, void *memory, int64_t bytes)
{
    const ls_transport *group = link->group;
    if (group->size == 1)
        return;
    void *host = link->device != link->cpu ? link->values : memory;
    if (group->rank == 0) {
        ls_download(link->device, host, memory, bytes);
        ls_wait(link->device);
    }
    group->broadcast(group, host, bytes, 0);
    if (group->rank != 0)
        ls_upload(link->device, memory, host, bytes);
}

static int state_of(const ls_link *link, ls_status status)
{
    if (status == LS_OK)
        return WELL;
    /* A wait that NCCL's watch ends leaves the same failure in the device. */
    if (link->nccl.error.status == LS_OK || strcmp(ls_error(), link->nccl.error.message) != 0)
        return FAILED;
    return link->nccl.gave_up ? GAVE_UP : NCCL_FAILED;
}

ls_status ls_link_agree(ls_link *link, ls_status status, int64_t *words, int count)
{
    const ls_transport *group = link->group;
    if (ls_device_status(link->device) != LS_OK || ls_first_error_raise(&link->nccl.error) != LS_OK)
        status = LS_FAILED;
    const int state = state_of(link, status);
    if (state != WELL)
        group->alarm(group, LS_RAISE_ALARM);
    words[count] = state;
    group->reduce(group, words, count + 1, LS_REDUCE_MAX);
    if (words[count] == WELL)
        return LS_OK;
    group->alarm(group, LS_CLEAR_ALARM);
    status = ls_agree(group, state == words[count] ? status : LS_OK);
    ls_nccl_close(&link->nccl, status);
    return status;
}

ls_status ls_link_await(ls_link *link, ls_status status)
{
    if (status == LS_OK)
        status = ls_wait(link->device);
    return ls_link_agree(link, status, (int64_t[1]){0}, 0);
}

/* A first sum, whose result is known: bad peer-to-peer copies hang here, or give zeros. */
static ls_status shake_hands(ls_link *link)
{
    const int size = link->group->size;
    ls_arena memory = {link->device->heap};
    const ls_settle sum = {ls_arena_take(&memory, size * (int64_t)sizeof(float)),
                           ls_arena_take(&memory, size * (int64_t)sizeof(double)), size, 1};
    for (int i = 0; i < size; i++)
        link->units[i] = 1;
    ls_status status = ls_link_await(link, sum.out && sum.units ? LS_OK : ls_no_room(memory.heap));
    if (status == LS_OK) {
        ls_upload(link->device, sum.units, link->units, size * (int64_t)sizeof(double));
        sum_directly(link, &sum, 1);
        ls_link_join(link);
        ls_download(link->device, link->values, sum.out, size * (int64_t)sizeof(float));
        status = ls_first_error_raise(&link->nccl.error);
        status = status == LS_OK ? ls_wait(link->device) : status;
        for (int i = 0; status == LS_OK && i < size; i++)
            if (link->values[i] != (float)size)
                status = LS_FAIL(LS_FAILED, "NCCL gave a wrong sum, as it can behind an IOMMU; set NCCL_P2P_DISABLE=1");
        status = ls_link_await(link, status);
    }
    ls_arena_free(&memory);
    return status;
}

static ls_status nccl_fits(const ls_link_spec *spec)
{
    if (!spec->device->runtime)
        return LS_FAIL(LS_FAILED, "some workers are CPUs");
    if (spec->shares_card)
        return LS_FAIL(LS_FAILED, "workers share a card, which NCCL does not allow");
    return LS_OK;
}

/* A hang is an error, since it costs minutes each time. Where NCCL only refuses, the host's memory will do. */
static ls_status choose_route(ls_link *link, const ls_link_spec *spec)
{
    const ls_transport *group = link->group;
    ls_status status = ls_agree(group, nccl_fits(spec));
    if (status == LS_OK)
        status = ls_agree(group, ls_nccl_obstacle() ? LS_FAIL(LS_FAILED, "%s", ls_nccl_obstacle()) : LS_OK);
    if (status == LS_OK) {
        link->direct = true;
        ls_nccl_open(&link->nccl, link->device, group, spec->first_patience);
        status = shake_hands(link);
    }
    if (status == LS_OK) {
        snprintf(link->route, sizeof link->route, "over NCCL %s", ls_nccl_version());
        link->nccl.patience = spec->patience;
        link->nccl.has_worked = true;
        return LS_OK;
    }
    snprintf(link->route, sizeof link->route, "through host memory: %.600s", ls_error());
    int64_t trouble[] = {link->nccl.gave_up, link->nccl.error.status != LS_OK && !link->nccl.gave_up,
                         link->device->runtime && link->device->error->status != LS_OK};
    group->reduce(group, trouble, LS_COUNT(trouble), LS_REDUCE_MAX);
    link->direct = false;
    link->nccl = (ls_nccl){0};
    return (trouble[0] && !trouble[1]) || trouble[2] ? status : LS_OK;
}

ls_status ls_link_open(ls_link *link, ls_link_spec spec)
{
    const ls_transport *group = spec.group;
    *link = (ls_link){spec.device, spec.cpu, group};
    if (group->size == 1)
        return LS_OK;
    const int64_t twinned = ls_max(spec.device == spec.cpu ? 0 : spec.most_values, PARCEL);
    link->bounds = ls_arena_take(&link->arena, (group->size + 1) * (int64_t)sizeof(int64_t));
    link->units = ls_arena_take(&link->arena, twinned * (int64_t)sizeof(double));
    link->values = ls_arena_take(&link->arena, twinned * (int64_t)sizeof(float));
    LS_TRY(ls_agree(group, link->bounds && link->units && link->values ? LS_OK : LS_OUT_OF_MEMORY()));
    return choose_route(link, &spec);
}

void ls_link_close(ls_link *link)
{
    ls_nccl_close(&link->nccl, LS_OK);
    ls_arena_free(&link->arena);
}
