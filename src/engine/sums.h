/* The life of a step's exact sums: empty, filled by the tapes, added over the ranks, turned into gradients, and judged.
 * Nothing before the judging needs the host to wait for a device. */
#pragma once

#include "collectives/link.h"
#include "ops/replica.h"

/* Sums that go between the ranks together, as soon as the backward pass has finished all of them. */
typedef struct ls_bucket {
    int begin, end; /* in the order */
    int stage;      /* whose backward pass finishes them */
} ls_bucket;

/* A forward pass cannot see its samples, so a phase always uses the same tensors, and a trial shows which. */
typedef struct ls_sums {
    ls_replica *replica;
    const ls_phase_stages *phase;
    int64_t *units;    /* the replica's, for this phase */
    int64_t *uses;     /* [stages][tensors]: terms for each grain */
    int *order, count; /* the tensors that get terms, as they are finished */
    ls_bucket *buckets;
    int bucket_count, sent;
    int64_t *own_terms, *all_terms; /* due in this attempt */
    bool uneven;                    /* the terms were not those due */
    ls_settle *outgoing;
    uint32_t *largest; /* the host's side of the replica's */
    int64_t *words;
    float *squares, *host_squares; /* of the weights' gradients, by chunks */
    ls_arena arena, memory;
} ls_sums;

/* A zeroed struct may be closed. */
ls_status ls_sums_open(ls_sums *sums, ls_replica *replica, int phase, const ls_device *device);
void ls_sums_close(ls_sums *sums);

/* In the trial, which runs one grain of each stage backward: after each op, and at the end. */
void ls_sums_learn(ls_sums *sums, int stage);
void ls_sums_plan(ls_sums *sums);

/* Empties what an abandoned attempt left, and sets each sum to its tensor's unit. */
void ls_sums_restart(ls_sums *sums, ls_device *device);
void ls_sums_expect(ls_sums *sums, int stage, int64_t own_grains, int64_t all_grains);
/* During the backward pass of `stage`, sends the buckets that are full; at its end, all that are due. */
void ls_sums_send(ls_sums *sums, ls_link *link, int stage, bool pass_ended);
/* Finishes the gradients of the tensors that come from `stage`. */
void ls_sums_finish(ls_sums *sums, ls_device *device, int stage);
/* Asks the device for what the next two need, once it has been waited for. */
void ls_sums_measure(ls_sums *sums, ls_device *device);

/* Moves the units on, and sets `redo` if one did not suit its terms. All ranks see the same terms, so they decide
 * alike. `unfit` becomes the first tensor with a term that is not finite, if there is one. */
ls_status ls_sums_judge(ls_sums *sums, ls_link *link, bool *redo, const ls_shared **unfit);
/* The L2 norm of the weights' gradients, with the same `unfit`. */
double ls_sums_norm(const ls_sums *sums, const ls_shared **unfit);
