#include "collectives/launcher.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long variable(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

bool ls_is_launched(void)
{
    return variable("OMPI_COMM_WORLD_SIZE") > 1 || variable("PMI_SIZE") > 1 ||
           (getenv("PMIX_RANK") && !getenv("OMPI_COMM_WORLD_SIZE"));
}

long ls_launched_rank(void)
{
    return getenv("OMPI_COMM_WORLD_RANK") ? variable("OMPI_COMM_WORLD_RANK") : variable("PMIX_RANK");
}

ls_status ls_check_launcher(int size)
{
    const long torchrun = getenv("RANK") ? variable("WORLD_SIZE") : 0, srun = variable("SLURM_STEP_NUM_TASKS");
    if (size == 1 && torchrun > 1)
        return LS_FAIL(LS_BAD_INPUT,
                       "torchrun started %ld copies, which cannot join one run. Start one, with no launcher: "
                       "`lockstep train ... --workers %ld`; across machines, use `mpirun -n %ld lockstep train ...`",
                       torchrun, torchrun, torchrun);
    if (size == 1 && srun > 1)
        return LS_FAIL(LS_BAD_INPUT,
                       "srun started %ld copies without PMIx, so they cannot join one run. Use "
                       "`srun --mpi=pmix lockstep train ...`, or `mpirun lockstep train ...` in the batch script",
                       srun);
    if (size == 1 && variable("PMI_SIZE") > 1)
        return LS_FAIL(LS_BAD_INPUT, "this launcher belongs to another MPI than the one lockstep was built with; "
                                     "use that one's `mpirun -n N lockstep train ...`");
    return LS_OK;
}

void ls_hurry_launcher(void)
{
    static const char script[] = "case $(readlink /proc/$1/exe) in */orterun | */orted) ;; *) exit ;; esac\n"
                                 "for tenth in $(seq 100); do sleep 0.1; [ -e /proc/$1/exe ] || exit; done\n"
                                 "kill -KILL $1";
    char parent[16];
    snprintf(parent, sizeof parent, "%d", (int)getppid());
    /* Out of the rank's process group and its pipes, which the launcher kills and waits for. */
    posix_spawnattr_t session;
    posix_spawn_file_actions_t files;
    posix_spawnattr_init(&session);
    posix_spawnattr_setflags(&session, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    sigset_t none; /* the caller's thread blocks them all */
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&session, &none);
    posix_spawn_file_actions_init(&files);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
    posix_spawn(&(pid_t){0}, "/bin/sh", &files, &session, (char *[]){"sh", "-c", (char *)script, "sh", parent, NULL},
                environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&session);
}
