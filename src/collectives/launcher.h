/* The program that started the ranks: mpirun, srun, or one that cannot join them. */
#pragma once

#include "base/common.h"

bool ls_is_launched(void);
/* As the environment gives it, so even without MPI. */
long ls_launched_rank(void);
/* Refuses copies that a launcher started but that have not joined each other. `size` is the count that have. */
ls_status ls_check_launcher(int size);
/* For a process that is about to end because a host is lost. Open MPI 4 then waits for that host until TCP gives up, a
 * quarter of an hour later, and crashes on SIGTERM meanwhile. So if mpirun or its daemon is this process's parent, and
 * is still there in ten seconds, it is killed. */
void ls_hurry_launcher(void);
