/* A thread that naps and looks on, until it is dismissed. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef struct ls_sentry {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t dismissal;
    bool running, dismissed;
} ls_sentry;

/* False if no thread can be started. */
bool ls_sentry_start(ls_sentry *sentry, void *(*watch)(void *context), void *context);
/* For `watch`, which should return once this is false. Setting the date does not change how long it takes. */
bool ls_sentry_nap(ls_sentry *sentry, double seconds);
/* Waits for `watch` to return, if it was started. */
void ls_sentry_dismiss(ls_sentry *sentry);
