/* The thread that naps until it is dismissed. */
#include <semaphore.h>

#include "base/sentry.h"
#include "support.h"

enum { SHORT_NAPS = 3, DAY = 86400 };

typedef struct post {
    ls_sentry sentry;
    sem_t asleep;
    int whole_naps;
} post;

static void *nap_ever_longer(void *context)
{
    post *p = context;
    for (int i = 0; i < SHORT_NAPS; i++)
        p->whole_naps += ls_sentry_nap(&p->sentry, 0.001);
    sem_post(&p->asleep);
    p->whole_naps += ls_sentry_nap(&p->sentry, DAY);
    p->whole_naps += ls_sentry_nap(&p->sentry, DAY);
    return NULL;
}

static void dismissal_ends_the_nap_and_all_later_ones(void **state)
{
    post p = {0};
    sem_init(&p.asleep, 0, 0);
    ls_sentry_dismiss(&p.sentry);
    for (int round = 1; round <= 2; round++) {
        assert_true(ls_sentry_start(&p.sentry, nap_ever_longer, &p));
        sem_wait(&p.asleep);
        ls_sentry_dismiss(&p.sentry);
        assert_int_equal(p.whole_naps, round * SHORT_NAPS);
    }
    sem_destroy(&p.asleep);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(dismissal_ends_the_nap_and_all_later_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
