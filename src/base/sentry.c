#include "base/sentry.h"

#include <time.h>

#include "base/team.h"

bool ls_sentry_start(ls_sentry *sentry, void *(*watch)(void *context), void *context)
{
    *sentry = (ls_sentry){.lock = PTHREAD_MUTEX_INITIALIZER, .dismissal = PTHREAD_COND_INITIALIZER};
    sentry->running = ls_start_helper(&sentry->thread, watch, context) == 0;
    return sentry->running;
}

bool ls_sentry_nap(ls_sentry *sentry, double seconds)
{
    enum { BILLION = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    const int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * BILLION);
    until = (struct timespec){until.tv_sec + nanoseconds / BILLION, nanoseconds % BILLION};
    pthread_mutex_lock(&sentry->lock);
    while (!sentry->dismissed &&
           pthread_cond_clockwait(&sentry->dismissal, &sentry->lock, CLOCK_MONOTONIC, &until) == 0)
        ;
    const bool goes_on = !sentry->dismissed;
    pthread_mutex_unlock(&sentry->lock);
    return goes_on;
}

void ls_sentry_dismiss(ls_sentry *sentry)
{
    if (!sentry->running)
        return;
    pthread_mutex_lock(&sentry->lock);
    sentry->dismissed = true;
    pthread_cond_signal(&sentry->dismissal);
    pthread_mutex_unlock(&sentry->lock);
    pthread_join(sentry->thread, NULL);
    sentry->running = false;
}
