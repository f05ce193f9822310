/* The last resort for a thread that is stuck inside the driver or NCCL, where it cannot look at a clock: a launch
 * behind a hung exchange once the card's queue is full, a free, or the abort itself. */
#pragma once

typedef struct ls_watchdog ls_watchdog;

/* Only the program may exit, so it is the program that sets this. */
extern void (*ls_when_stuck)(void);

/* NULL if no thread can be started. The other calls take that, and do nothing. */
ls_watchdog *ls_watchdog_new(void);
void ls_watchdog_free(ls_watchdog *dog);

/* Unless another call comes within `seconds`, the watchdog prints `cause` and calls ls_when_stuck. */
void ls_watchdog_set(ls_watchdog *dog, double seconds, const char *cause);
void ls_watchdog_rest(ls_watchdog *dog);
