/* The last resort for a thread that is stuck inside a library, where it cannot look at a clock: a launch behind a hung
 * exchange once the card's queue is full, a free, NCCL's abort itself, or the start or the end of MPI. */
#pragma once

typedef struct ls_watchdog ls_watchdog;

/* Only the program may exit, so it is the program that sets this. */
extern void (*ls_when_stuck)(void);

/* `suspect` is what may not return, for the message. NULL if no thread can be started. The other calls take that, and
 * do nothing. */
ls_watchdog *ls_watchdog_new(const char *suspect);
void ls_watchdog_free(ls_watchdog *dog);

/* Unless another call comes within `seconds`, the watchdog prints `cause` and calls ls_when_stuck. */
void ls_watchdog_set(ls_watchdog *dog, double seconds, const char *cause);
void ls_watchdog_rest(ls_watchdog *dog);
