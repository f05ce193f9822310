#include "strike.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const harms[] = {"none", "kill", "stop", "refuse-one", "refuse-all", NULL};
static const char *const aims[] = {"file-call", "clock", "allocation", "new-site", "microsecond", NULL};

harm strike_harm;
aim strike_aim;
static long moment;
static atomic_long counts[AIM_COUNT];
static atomic_bool has_come;
static int report = -1;

bool strike_is_due(aim event)
{
    return atomic_fetch_add(&counts[event], 1) + 1 == moment && event == strike_aim;
}

bool strike_has_come(void)
{
    return atomic_load(&has_come);
}

void strike(const char *where)
{
    char line[512];
    const int length = snprintf(line, sizeof line, "struck %.400s\n", where);
    if (write(report, line, (size_t)length) != length)
        abort();
    atomic_store(&has_come, true);
    if (strike_harm == KILL || strike_harm == STOP)
        kill(getpid(), strike_harm == KILL ? SIGKILL : SIGSTOP);
}

static void *await_moment(void *nothing)
{
    usleep((useconds_t)moment);
    strike("by the time");
    return NULL;
}

static int find(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    abort();
}

__attribute__((constructor)) static void begin(void)
{
    const char *plan = getenv("STRIKE"), *rank = getenv("OMPI_COMM_WORLD_RANK"), *victim = getenv("STRIKE_RANK");
    const char *path = getenv("STRIKE_REPORT"), *folder = getenv("STRIKE_FOLDER");
    char harm_name[16], aim_name[16];
    int used = 0;
    if (!plan || (rank && victim && strcmp(rank, victim) != 0))
        return;
    if (!path || !folder || sscanf(plan, "%15s %15s%n", harm_name, aim_name, &used) != 2)
        abort();
    moment = strtol(plan + used, NULL, 10);
    strike_harm = (harm)find(harms, harm_name);
    strike_aim = (aim)find(aims, aim_name);
    report = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    sigset_t all, before; /* signals are the program's */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (strike_aim == AT_MICROSECOND && pthread_create(&thread, NULL, await_moment, NULL) != 0)
        abort();
    if (strike_aim == AT_FILE_CALL || strike_harm == NO_HARM)
        strike_watch_files(folder);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

typedef int entry(int argc, char **argv, char **environment);
static entry *real_main;

/* Not sooner: CUDA's runtime, which registers the kernels before main, crashes without memory. */
static int watched_main(int argc, char **argv, char **environment)
{
    if (report >= 0)
        strike_watch_memory();
    return real_main(argc, argv, environment);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __libc_start_main(entry *program, int argc, char **argv, void *init, void *fini, void *loader_fini, void *stack_end)
{
    __typeof__(__libc_start_main) *start = (__typeof__(start))dlsym(RTLD_NEXT, "__libc_start_main");
    real_main = program;
    return start(watched_main, argc, argv, init, fini, loader_fini, stack_end);
}

__attribute__((destructor)) static void end(void)
{
    for (aim each = 0; report >= 0 && strike_harm == NO_HARM && each < AT_MICROSECOND; each++)
        dprintf(report, "%s %ld\n", aims[each], atomic_load(&counts[each]));
}
