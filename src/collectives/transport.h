/* What joins the ranks of a run. Every call is made by all ranks, in the same order, on host memory, in place.
 * This is also the interface of the loadable MPI module, which keeps MPI's own types out of the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LS_TRANSPORT_VERSION = 4 };

typedef enum ls_reduction { LS_REDUCE_SUM, LS_REDUCE_MAX } ls_reduction;

/* A rank that has failed raises the alarm, so that the others stop waiting for its GPU. Any rank may check or raise it
 * at any time; all clear it together. */
typedef enum ls_alarm { LS_CHECK_ALARM, LS_RAISE_ALARM, LS_CLEAR_ALARM } ls_alarm;

/* What a process says of itself before anything else. Its form never changes, so that any two builds can read it. */
typedef struct ls_greeting {
    char host[128], version[128];
} ls_greeting;

typedef struct ls_note {
    int from, kind;
    bool is_ahead; /* its sender has begun more collectives than this process */
} ls_note;

/* Notes between processes, apart from the collectives and from another thread. Neither call ever waits. */
typedef struct ls_post ls_post;
struct ls_post {
    void (*send)(const ls_post *, int to, int kind); /* drops it if the last one to that process has not yet left */
    bool (*take)(const ls_post *, ls_note *note);
    void *context;
};

/* Rank r's part of an array is the elements bounds[r] to bounds[r + 1] - 1. A lost peer ends the job. */
typedef struct ls_transport ls_transport;
struct ls_transport {
    int rank, size, local_size;
    int process; /* this rank's, as the launcher numbers them */
    void (*reduce)(const ls_transport *, int64_t *values, int count, ls_reduction how);
    void (*broadcast)(const ls_transport *, void *bytes, int64_t size, int root);
    /* Each rank's part becomes the sum over ranks. The values are whole numbers, so the order cannot matter. */
    void (*reduce_scatter)(const ls_transport *, double *values, const int64_t *bounds);
    void (*all_gather)(const ls_transport *, float *values, const int64_t *bounds);
    bool (*alarm)(const ls_transport *, ls_alarm action); /* gives whether it is raised */
    void *context;
};

typedef struct ls_connection {
    ls_transport transport;       /* only its rank and size, unless all have the same version */
    const ls_greeting *greetings; /* each rank's */
    ls_post post;                 /* no `send` if MPI allows only one thread */
    void (*await_all)(void);      /* asleep, until all have called it */
    void (*close)(void);          /* when the post is no longer in use */
} ls_connection;

/* The module's one export, named "ls_transport_open". It leaves `connection` alone if its MPI cannot work with this
 * launcher, and calls `leave` if a program that started MPI itself ends it. */
typedef bool ls_transport_opener(ls_connection *connection, int version, const ls_greeting *own, void (*leave)(void));
