/* What joins the processes of a run. Every call is made by all ranks, in the same order, on host memory, in place.
 * This is also the interface of the loadable MPI module, which keeps MPI's own types out of the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LS_TRANSPORT_VERSION = 1 };

typedef enum ls_reduction { LS_REDUCE_SUM, LS_REDUCE_MAX } ls_reduction;

/* Rank r's part of an array is the elements bounds[r] to bounds[r + 1] - 1. A lost peer ends the job. */
typedef struct ls_transport {
    int rank, size, local_size;
    void (*reduce)(int64_t *values, int count, ls_reduction how);
    void (*broadcast)(void *bytes, int64_t size, int root);
    /* Each rank's part becomes the sum over ranks. The values are whole numbers, so the order cannot matter. */
    void (*reduce_scatter)(double *values, const int64_t *bounds);
    void (*all_gather)(float *values, const int64_t *bounds);
    void (*close)(void);
} ls_transport;

/* The module's one export, named "ls_transport_open". */
typedef bool ls_transport_opener(ls_transport *transport, int version);
