/* A call that waits for a hung card never returns, and cannot be cancelled. So a thread looks on, and ends the process.
 */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#include "backends/vitals.h"
#include "cli/train.h"

static struct {
    pthread_t thread;
    sem_t dismissal;
    bool running;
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

/* Whether it lasted its second. */
static bool nap(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    while (sem_timedwait(&watch.dismissal, &until) != 0)
        if (errno == ETIMEDOUT)
            return true;
    return false;
}

/* It counts its own naps, so that time spent stopped, as by Ctrl-Z, does not count. */
static void *keep_watch(void *nothing)
{
    unsigned ended[LS_MAX_CARDS] = {0};
    double silence[LS_MAX_CARDS] = {0};
    while (nap()) {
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
    sem_init(&watch.dismissal, 0, 0);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    watch.running = pthread_create(&watch.thread, NULL, keep_watch, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void ls_stop_watching_cards(void)
{
    sem_post(&watch.dismissal);
    if (watch.running)
        pthread_join(watch.thread, NULL);
    sem_destroy(&watch.dismissal);
}
