/* The thread pool. Tasks write plain memory, so that the thread sanitizer checks the hand-overs. */
#include <pthread.h>
#include <signal.h>

#include "base/team.h"
#include "support.h"

enum { MOST_TASKS = 40 };

typedef struct visit {
    int runs, thread;
    bool on_caller, blocks_signals;
} visit;

static pthread_t caller;

static void note_visit(void *context, int64_t index, int thread)
{
    visit *v = (visit *)context + index;
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    *v = (visit){v->runs + 1, thread, pthread_equal(pthread_self(), caller), sigismember(&mask, SIGUSR1)};
}

static void expect_each_task_once(int size, bool spin)
{
    ls_team *team;
    caller = pthread_self();
    assert_ok(ls_team_new(&team, size, spin));
    assert_int_equal(ls_team_size(team), size);
    for (int count = 0; count < MOST_TASKS; count++) {
        visit visits[MOST_TASKS] = {0};
        ls_team_run(team, count, note_visit, visits);
        for (int i = 0; i < MOST_TASKS; i++)
            assert_int_equal(visits[i].runs, i < count);
        for (int i = 0; i < count; i++) {
            assert_true(i < size ? visits[i].thread == i || (spin && !visits[i].thread) : visits[i].thread < size);
            assert_int_equal(visits[i].on_caller, visits[i].thread == 0);
            assert_true(visits[i].on_caller || visits[i].blocks_signals);
        }
    }
    ls_team_free(team);
}

static void the_caller_alone(void **state)
{
    expect_each_task_once(1, false);
}

static void helpers_that_sleep(void **state)
{
    expect_each_task_once(5, false);
}

static void helpers_that_spin(void **state)
{
    expect_each_task_once(2, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_caller_alone),
        cmocka_unit_test(helpers_that_sleep),
        cmocka_unit_test(helpers_that_spin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
