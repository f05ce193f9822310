/* A slow disk, in the programs that only tests run: no flush in the background ends while the file that
 * SLOW_DISK names is there. */
#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_fsync(int descriptor);
int __wrap_fsync(int descriptor);
/* NOLINTEND(bugprone-reserved-identifier) */

int __wrap_fsync(int descriptor)
{
    for (const char *sign = getenv("SLOW_DISK"); sign && gettid() != getpid() && access(sign, F_OK) == 0;)
        usleep(1000);
    return __real_fsync(descriptor);
}
