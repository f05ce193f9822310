/* Signals while training. */
#include <signal.h>

#include "cli/train.h"
#include "engine/engine.h"

/* While the data loads there is nothing to save, and Ctrl-C must still be in time to prevent an --overwrite. */
static void on_signal(int number)
{
    if (atomic_load(&ls_run_under_way)) {
        ls_request_stop(number);
    } else {
        signal(number, SIG_DFL);
        raise(number);
    }
}

ls_status ls_train_until_signal(ls_result **out, const ls_settings *settings)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGPIPE};
    struct sigaction before[LS_COUNT(handled)];
    atomic_store(&ls_run_under_way, false);
    for (size_t i = 0; i < LS_COUNT(handled); i++) {
        sigaction(handled[i], NULL, &before[i]);
        /* Neither a closed log nor, under nohup, a closed terminal is a reason to stop. */
        const bool ignored = handled[i] == SIGPIPE || (handled[i] == SIGHUP && before[i].sa_handler == SIG_IGN);
        sigaction(handled[i], &(struct sigaction){.sa_handler = ignored ? SIG_IGN : on_signal, .sa_flags = SA_RESTART},
                  NULL);
    }
    const ls_status status = ls_train(out, settings);
    for (size_t i = 0; i < LS_COUNT(handled); i++)
        sigaction(handled[i], &before[i], NULL);
    return status;
}
