/* --max-restarts. Each attempt is a fork of this process, which has read the settings and touched no card. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/vitals.h"
#include "base/machine.h"
#include "base/settings.h"
#include "cli/train.h"
#include "collectives/watchdog.h"
#include "engine/engine.h"

enum { LONGEST_PAUSE = 60, SECONDS_TO_DIE = 60, NCCL_CHANCES = 2 };

/* What an attempt leaves for the supervisor. */
typedef struct testament {
    ls_vitals vitals;
    atomic_bool diverged, succeeded;
    int exit_code;
    char result[1 << 16];
} testament;

typedef struct supervisor {
    ls_settings *settings;
    testament *left;
    ls_signals signals;
    sigset_t awaited, mask_before;
    int stop_signal; /* that it has been sent */
    double deadline, pause;
    int64_t furthest_step;
    int nccl_failures;
} supervisor;

typedef struct ending {
    int status;       /* as from waitpid */
    bool was_stopped; /* for so long that it was killed */
} ending;

static ls_status refuse_pipes(const ls_settings *settings)
{
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        const char *name = entry->row.name, *path = entry->row.type == LS_PATH ? ls_text(settings, name) : NULL;
        struct stat info;
        if (path && strcmp(name, "config") != 0 && stat(path, &info) == 0 &&
            (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)))
            return LS_FAIL(LS_BAD_INPUT,
                           "--%s %s is a pipe, which a restart could not read again; save it to a file, or leave out "
                           "--max-restarts",
                           name, path);
    }
    return LS_OK;
}

static void end_stuck_attempt(void)
{
    atomic_store(&ls_run_vitals->nccl_failed, true);
    _exit(LS_FAILED);
}

/* It keeps catching signals to the end, since Ctrl-C comes twice: from the terminal, and from the supervisor. */
static _Noreturn void attempt(const supervisor *s, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(LS_FAILED);
    ls_when_stuck = end_stuck_attempt;
    pthread_sigmask(SIG_SETMASK, &s->mask_before, NULL);
    ls_result *result;
    const ls_status status = ls_train_attempt(&result, s->settings, &s->left->exit_code);
    if (status == LS_OK)
        snprintf(s->left->result, sizeof s->left->result, "%s", ls_result_json(result));
    atomic_store(&s->left->succeeded, status == LS_OK);
    atomic_store(&s->left->diverged, atomic_load(&ls_run_diverged));
    if (status != LS_OK)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, ls_error());
    fflush(NULL);
    _exit((int)status);
}

/* Gives a signal to stop, SIGCHLD, or 0 when the time is up. */
static int await_signal(supervisor *s, double seconds)
{
    const struct timespec limit = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    int number;
    do
        number = sigtimedwait(&s->awaited, NULL, &limit);
    while (number < 0 && errno == EINTR);
    if (number > 0 && number != SIGCHLD)
        s->stop_signal = number;
    return number < 0 ? 0 : number;
}

/* It counts its own naps, so that Ctrl-Z, which stops both, does not count against the child. */
static ls_status follow(supervisor *s, pid_t child, ending *end)
{
    *end = (ending){0};
    bool stopped = false;
    for (double idle = 0;;) {
        const pid_t changed = waitpid(child, &end->status, WNOHANG | WUNTRACED | WCONTINUED);
        if (changed < 0)
            return LS_FAIL(LS_FAILED, "cannot wait for the training process: %s", strerror(errno));
        if (changed && (WIFEXITED(end->status) || WIFSIGNALED(end->status)))
            return LS_OK;
        if (changed) {
            stopped = WIFSTOPPED(end->status);
            idle = 0;
        }
        const int number = await_signal(s, 1);
        if (number && number != SIGCHLD) {
            kill(child, number);
            kill(child, SIGCONT);
        }
        idle += !number && stopped;
        if (end->was_stopped && idle >= SECONDS_TO_DIE)
            return LS_FAIL(LS_FAILED, "the training process, %d, cannot even be killed", child);
        if (!end->was_stopped && idle >= ls_real(s->settings, "rank-timeout")) {
            kill(child, SIGKILL);
            end->was_stopped = true;
            idle = 0;
        }
    }
}

static ls_status run_attempt(supervisor *s, ending *end)
{
    const pid_t self = getpid();
    fflush(NULL);
    const pid_t child = fork();
    if (child < 0)
        return LS_FAIL(LS_FAILED, "cannot start the training process: %s", strerror(errno));
    if (!child)
        attempt(s, self);
    return follow(s, child, end);
}

/* Counts the failure against the card that had it, or else against NCCL. Gives that card, or NULL. */
static const ls_card *lay_blame(supervisor *s)
{
    ls_vitals *vitals = &s->left->vitals;
    const ls_card *culprit = NULL;
    for (ls_card_vitals *each = vitals->cards; each < vitals->cards + vitals->card_count; each++) {
        each->calls_under_way = 0;
        if (atomic_exchange(&each->failed, false)) {
            each->failures++;
            culprit = &each->card;
        }
    }
    s->nccl_failures += atomic_exchange(&vitals->nccl_failed, false) && !culprit;
    return culprit;
}

typedef struct cause {
    char text[256];
} cause;

static cause describe(const supervisor *s, ending end, const ls_card *culprit)
{
    char what[160] = "it failed", when[64] = "before its first step";
    if (end.was_stopped)
        snprintf(what, sizeof what, "it stood still for %g s (--rank-timeout)", ls_real(s->settings, "rank-timeout"));
    else if (WIFSIGNALED(end.status) && WTERMSIG(end.status) == SIGKILL)
        snprintf(what, sizeof what, "it was killed (signal 9, as when memory runs out)");
    else if (WIFSIGNALED(end.status))
        snprintf(what, sizeof what, "it crashed (signal %d, %s)", WTERMSIG(end.status),
                 strsignal(WTERMSIG(end.status)));
    else if (culprit)
        snprintf(what, sizeof what, "cuda:%d (%s) failed", culprit->number, culprit->name);
    if (s->left->vitals.step)
        snprintf(when, sizeof when, "at step %ld", (int64_t)s->left->vitals.step);
    cause c;
    snprintf(c.text, sizeof c.text, "%s %s", what, when);
    return c;
}

/* A full disk, or memory that other jobs hold, needs time to mend. So the pause doubles until the run gets further. */
static void plan_pause(supervisor *s, bool mended)
{
    const int64_t step = s->left->vitals.step;
    s->pause = fmax(step > s->furthest_step ? 0 : fmin(2 * s->pause, LONGEST_PAUSE), mended ? 1.0 / 16 : 1);
    s->furthest_step = ls_max(s->furthest_step, step);
}

static void take_pause(supervisor *s)
{
    const double end = fmin(ls_now() + s->pause, s->deadline);
    while (await_signal(s, fmax(end - ls_now(), 0)) && !s->stop_signal)
        continue;
}

static ls_status prepare_restart(supervisor *s)
{
    if (s->nccl_failures == NCCL_CHANCES) {
        s->nccl_failures++;
        ls_say(s->settings, "Notice: NCCL has failed twice, so the sums now go through host memory.");
        setenv("LOCKSTEP_NCCL", "none", true);
    }
    /* The folder is this run's now. If the data changes meanwhile, a restart must not take it for another's. */
    if (s->furthest_step)
        LS_TRY(ls_set(s->settings, "overwrite", "false"));
    s->left->vitals.restarts++;
    s->left->vitals.step = 0;
    char seconds[32];
    snprintf(seconds, sizeof seconds, "%.0fe-3", fmax(s->deadline - ls_now(), 0) * 1e3); /* in any locale */
    return isfinite(s->deadline) ? ls_set(s->settings, "max-time", seconds) : LS_OK;
}

static ls_status supervise(supervisor *s, int *exit_code)
{
    const int64_t most = ls_integer(s->settings, "max-restarts");
    for (int64_t restarts = 0;; restarts++) {
        const bool had_time = ls_now() < s->deadline;
        ending end;
        LS_TRY(run_attempt(s, &end));
        *exit_code = s->left->succeeded ? s->left->exit_code : LS_FAILED;
        if (s->left->succeeded && ls_switch(s->settings, "json"))
            puts(s->left->result);
        if (s->left->succeeded)
            return LS_OK;
        if (WIFSIGNALED(end.status) && sigismember(&s->signals.stopping, WTERMSIG(end.status)))
            ls_die_of(WTERMSIG(end.status));
        const bool refused = WIFEXITED(end.status) && WEXITSTATUS(end.status) == LS_BAD_INPUT;
        if (refused && !s->furthest_step)
            *exit_code = LS_BAD_INPUT;
        if (refused || s->left->diverged) /* it has said why */
            return LS_OK;

        const ls_card *culprit = lay_blame(s);
        const cause why = describe(s, end, culprit);
        if (WIFSIGNALED(end.status) && isatty(STDERR_FILENO))
            fputc('\n', stderr); /* after the bar */
        if (s->stop_signal || s->left->vitals.told_to_stop || !had_time)
            return LS_FAIL(LS_FAILED, "the run was to stop, but %s. Repeating the command resumes it", why.text);
        if (restarts == most)
            return LS_FAIL(LS_FAILED, "giving up after %ld restart%s, since %s. Repeating the command resumes the run",
                           most, ls_plural(most), why.text);
        plan_pause(s, culprit || WIFSIGNALED(end.status));
        char pause[32] = "";
        if (s->pause >= 1)
            snprintf(pause, sizeof pause, " in %g s", s->pause);
        fprintf(stderr, "Restart %ld of %ld%s, since %s.\n", restarts + 1, most, pause, why.text);
        take_pause(s);
        if (s->stop_signal)
            ls_die_of(s->stop_signal);
        LS_TRY(prepare_restart(s));
    }
}

ls_status ls_supervise(ls_settings *settings, int *exit_code)
{
    LS_TRY(refuse_pipes(settings));
    supervisor s = {settings, mmap(NULL, sizeof *s.left, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                    .deadline = ls_is_set(settings, "max-time") ? ls_now() + ls_real(settings, "max-time") : INFINITY};
    if (s.left == MAP_FAILED)
        return LS_OUT_OF_MEMORY();
    ls_vitals *const unshared = ls_run_vitals;
    ls_run_vitals = &s.left->vitals;
    struct sigaction child_before; /* if it were ignored, there would be no status to wait for */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child_before);
    ls_catch_signals(&s.signals);
    s.awaited = s.signals.stopping;
    sigaddset(&s.awaited, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &s.awaited, &s.mask_before);

    const ls_status status = supervise(&s, exit_code);

    while (await_signal(&s, 0)) /* too late to matter */
        continue;
    pthread_sigmask(SIG_SETMASK, &s.mask_before, NULL);
    ls_restore_signals(&s.signals);
    sigaction(SIGCHLD, &child_before, NULL);
    ls_run_vitals = unshared;
    munmap(s.left, sizeof *s.left);
    return status;
}
