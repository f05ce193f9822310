/* A library for LD_PRELOAD that strikes its process with one fault, at a moment that is counted and not timed.
 *
 *   STRIKE="HARM AIM N"   the fault comes at the Nth event of the kind AIM
 *   STRIKE_RANK           under mpirun, the rank that it comes to
 *   STRIKE_FOLDER         only calls on files under this path count
 *   STRIKE_REPORT         this file gets "struck WHERE" when it has come, and each kind's count at exit
 */
#pragma once

#include <stdbool.h>

typedef enum harm {
    NO_HARM,
    KILL,
    STOP,
    REFUSE_ONE, /* that call fails: no space, or no memory */
    REFUSE_ALL, /* and so do all later writes, or allocations */
} harm;

typedef enum aim {
    AT_FILE_CALL,   /* a system call that opens, writes, flushes, cuts, renames or removes a file, or makes a folder */
    AT_CLOCK,       /* the program reads the clock, as every rank does all through a step */
    AT_ALLOCATION,  /* malloc and its kin, mmap or pthread_create */
    AT_NEW_SITE,    /* an allocation, other than Jansson's, from a call stack that has not made one before */
    AT_MICROSECOND, /* since the start */
    AIM_COUNT,
} aim;

extern harm strike_harm;
extern aim strike_aim;

/* Counts an event, and says whether it is the one. */
bool strike_is_due(aim event);
bool strike_has_come(void);
/* Reports it, and kills or stops the process if that is the harm. */
void strike(const char *where);

/* files.c, memory.c */
void strike_watch_files(const char *folder);
void strike_watch_memory(void);
