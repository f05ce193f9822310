/* Signals while training. */
#include <unistd.h>

#include "backends/vitals.h"
#include "cli/train.h"
#include "engine/engine.h"

static const int handled[] = {SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGPIPE, SIGXFSZ};
_Static_assert(LS_COUNT(handled) == LS_COUNT((ls_signals){0}.before), "each has its place");

void ls_die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(128 + number); /* a container's first process is deaf to signals that it does not catch */
}

/* While the data loads there is nothing to save, and Ctrl-C must still be in time to prevent an --overwrite. */
static void on_signal(int number)
{
    if (!atomic_load(&ls_run_under_way))
        ls_die_of(number);
    atomic_store(&ls_run_vitals->told_to_stop, true);
    ls_request_stop(number);
}

void ls_catch_signals(ls_signals *signals)
{
    atomic_store(&ls_run_under_way, false);
    sigemptyset(&signals->stopping);
    for (size_t i = 0; i < LS_COUNT(handled); i++) {
        sigaction(handled[i], NULL, &signals->before[i]);
        /* Neither a closed log nor, under nohup, a closed terminal is a reason to stop. A write past `ulimit -f` fails
         * with a message, as on a full disk. */
        const bool ignored = handled[i] == SIGPIPE || handled[i] == SIGXFSZ ||
                             (handled[i] == SIGHUP && signals->before[i].sa_handler == SIG_IGN);
        sigaction(handled[i], &(struct sigaction){.sa_handler = ignored ? SIG_IGN : on_signal, .sa_flags = SA_RESTART},
                  NULL);
        if (!ignored)
            sigaddset(&signals->stopping, handled[i]);
    }
}

void ls_restore_signals(const ls_signals *signals)
{
    for (size_t i = 0; i < LS_COUNT(handled); i++)
        sigaction(handled[i], &signals->before[i], NULL);
}
