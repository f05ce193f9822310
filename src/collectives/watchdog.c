#include "collectives/watchdog.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/common.h"
#include "base/sentry.h"

void (*ls_when_stuck)(void);

struct ls_watchdog {
    ls_sentry sentry;
    pthread_mutex_t lock;
    double seconds_left;
    const char *suspect;
    char cause[LS_MESSAGE_SIZE];
};

/* It counts its own naps, so that time spent stopped, as by Ctrl-Z, does not count. */
static void *keep_watch(void *context)
{
    ls_watchdog *dog = context;
    while (ls_sentry_nap(&dog->sentry, 1)) {
        pthread_mutex_lock(&dog->lock);
        if (dog->seconds_left-- <= 0) {
            fprintf(stderr, "%s: %s. %s does not return\n", program_invocation_short_name, dog->cause, dog->suspect);
            dog->seconds_left = INFINITY;
            if (ls_when_stuck)
                ls_when_stuck();
        }
        pthread_mutex_unlock(&dog->lock);
    }
    return NULL;
}

ls_watchdog *ls_watchdog_new(const char *suspect)
{
    ls_watchdog *dog = malloc(sizeof *dog);
    if (!dog)
        return NULL;
    *dog = (ls_watchdog){.lock = PTHREAD_MUTEX_INITIALIZER, .seconds_left = INFINITY, .suspect = suspect};
    if (ls_sentry_start(&dog->sentry, keep_watch, dog))
        return dog;
    free(dog);
    return NULL;
}

void ls_watchdog_free(ls_watchdog *dog)
{
    if (!dog)
        return;
    ls_sentry_dismiss(&dog->sentry);
    free(dog);
}

void ls_watchdog_set(ls_watchdog *dog, double seconds, const char *cause)
{
    if (!dog)
        return;
    pthread_mutex_lock(&dog->lock);
    dog->seconds_left = seconds;
    snprintf(dog->cause, sizeof dog->cause, "%s", cause);
    pthread_mutex_unlock(&dog->lock);
}

void ls_watchdog_rest(ls_watchdog *dog)
{
    ls_watchdog_set(dog, INFINITY, "");
}
