/* A call that waits for a hung card never returns, and cannot be cancelled. So a thread looks on, and ends the process.
 */
#include <errno.h>
#include <unistd.h>

#include "backends/vitals.h"
#include "base/sentry.h"
#include "cli/train.h"

static struct {
    ls_sentry sentry;
    double patience;
} watch;

static void give_up(ls_card_vitals *vitals)
{
    atomic_store(&vitals->failed, true);
    fprintf(stderr,
            "%s: cuda:%d (%s) has not answered for %g s: see `nvidia-smi`, and Xid errors in `dmesg`. The last "
            "checkpoint is whole. If a step really takes this long, raise --exchange-timeout\n",
            program_invocation_short_name, vitals->card.number, vitals->card.name, watch.patience);
    _exit(LS_FAILED);
}

/* It counts its own naps, so that time spent stopped, as by Ctrl-Z, does not count. */
static void *keep_watch(void *nothing)
{
    unsigned ended[LS_MAX_CARDS] = {0};
    double silence[LS_MAX_CARDS] = {0};
    while (ls_sentry_nap(&watch.sentry, 1)) {
        for (int i = 0; i < atomic_load(&ls_run_vitals->card_count); i++) {
            ls_card_vitals *vitals = &ls_run_vitals->cards[i];
            const unsigned now = atomic_load(&vitals->calls_ended);
            silence[i] = atomic_load(&vitals->calls_under_way) && now == ended[i] ? silence[i] + 1 : 0;
            ended[i] = now;
            if (silence[i] > watch.patience + 1)
                give_up(vitals);
        }
    }
    return NULL;
}

void ls_start_watching_cards(const ls_settings *settings)
{
    watch.patience = ls_real(settings, "exchange-timeout");
    ls_sentry_start(&watch.sentry, keep_watch, NULL);
}

void ls_stop_watching_cards(void)
{
    ls_sentry_dismiss(&watch.sentry);
}
