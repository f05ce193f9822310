/* The tape: one worker's forward and backward pass over one micro-batch, and what ops are built from. */
#pragma once

#include "lockstep/ops.h"
#include "ops/replica.h"

/* State that outlives a step: a row for each position of the batch. A step reads `now` and writes `next`. */
typedef struct ls_carried {
    float *now, *next;
} ls_carried;

/* A micro-batch whose forward pass waits, in some tape's memory, for its backward pass. */
typedef struct ls_kept {
    struct ls_node *last;
    ls_range items;
    int64_t work;
} ls_kept;

/* One stage run over one batch: what its micro-batches have in common. */
typedef struct ls_pass {
    ls_replica *replica;
    const void *self;
    const ls_batch *batch;
    ls_carried carried;
    int stage;
    bool backward;                                /* the tape will be run in reverse */
    bool repeat;                                  /* the stage's results and scores exist already */
    float *scores;                                /* [metrics][grains]: each grain's total */
    int64_t grains;                               /* of the whole stage */
    void (*after_op)(const struct ls_pass *pass); /* in the backward pass; may be NULL */
    void *context;
    ls_kept *kept;   /* or NULL. By its first grain, each micro-batch is left here, or with `repeat` found here. */
    bool recomputes; /* an ls_block keeps only its result */
} ls_pass;

typedef struct ls_rows {
    int64_t count;
    ls_groups samples, grains;
} ls_rows;

struct ls_tensor {
    const ls_rows *rows;
    int64_t cols;
    float *value, *gradient;
    bool wants_gradient;
    const int32_t *ids; /* in place of a value */
    const int32_t *host_ids;
    int32_t lowest_id, highest_id;
    ls_id_lists sorted;             /* those ids, once an op has needed them so */
    const ls_norm_args *normalised; /* what makes its values again, after ls_forget */
    int32_t *ranked;                /* the ids that go with ls_rank's scores */
    int64_t ranked_items;
};

/* Begins an op's record. The backward function runs if `out` is NULL or has received a gradient. It must read its
 * operands' values through their tensors, since ls_forget moves them. */
typedef struct ls_node {
    void (*backward)(ls_tape *tape, struct ls_node *node);
    ls_tensor *out, *x;
    struct ls_node *previous;
} ls_node;

/* What ls_input or ls_ids was asked for. */
typedef struct ls_request {
    ls_lengths lengths;
    int64_t cols;
    void (*values)(const void *self, const ls_sample *sample, float *rows);
    void (*ids)(const void *self, const ls_sample *sample, int32_t *ids);
} ls_request;

enum { LS_MAX_PREFETCHED = 8 };

/* The first inputs of a forward pass, in order. */
typedef struct ls_inputs {
    ls_request requests[LS_MAX_PREFETCHED];
    ls_tensor *tensors[LS_MAX_PREFETCHED];
    int count;
    int64_t bytes;
} ls_inputs;

/* Rows that this micro-batch has counted already. */
typedef struct ls_known_rows {
    ls_lengths lengths;
    const ls_rows *rows;
} ls_known_rows;

typedef struct ls_loan {
    void *memory;
    int64_t bytes;
} ls_loan;

/* The device's memory that has been taken, and not released, since lending began. */
typedef struct ls_loans {
    ls_loan *list;
    int64_t count, room;
    int lenders;
} ls_loans;

struct ls_tape {
    ls_device *device;
    int64_t memory_limit;
    ls_arena arena, memory;  /* the host's and the device's */
    bool out_of_room;        /* is why it has failed */
    int64_t forgotten_bytes; /* that its blocks would have kept, if they were not recomputed */
    int open_blocks;
    ls_loans loans;
    ls_inputs inputs;
    const ls_inputs *prefetched; /* by another tape, for these same items; or NULL */
    ls_first_error error;
    double data_seconds;
    int64_t work;              /* the values of its tensors so far */
    int64_t preferred_samples; /* an op's wish for the micro-batch */
    const ls_pass *pass;
    ls_range items; /* of the stage; whole grains */
    ls_node *last;
    ls_known_rows known[LS_MAX_PREFETCHED];
    int known_count;
    const struct ls_used_norm *used_norms;
    const ls_shared *emitted[LS_MAX_RESULTS];
    int emitted_count;
};

/* Goes over the samples of a micro-batch. */
typedef struct ls_cursor {
    ls_sample sample;
    int64_t first, views;
    const int64_t *indices;
    const ls_pass *unusual; /* if its stage has `by_view` or a `first_view` */
} ls_cursor;

void ls_tape_open(ls_tape *tape, ls_device *device, int64_t memory_limit);
void ls_tape_close(ls_tape *tape);

void ls_tape_begin(ls_tape *tape, const ls_pass *pass, ls_range items);
/* Begins, and runs the stage's forward pass. */
void ls_tape_forward(ls_tape *tape, const ls_pass *pass, ls_range items);
void ls_tape_backward(ls_tape *tape);
/* Both of those. With the pass's `kept`, only the first; or with `repeat` too, only the second, for the micro-batches
 * that begin among these items, whichever tape ran them. */
void ls_tape_run(ls_tape *tape, const ls_pass *pass, ls_range items);
/* Gives up what it has kept, which no tape may then use. */
void ls_tape_let_go(ls_tape *tape);

/* Returns whether the tape is still good; if `condition` is the first thing wrong, the message is kept. */
#define LS_REQUIRE(tape, condition, ...)                                                                               \
    ((tape)->error.status == LS_OK &&                                                                                  \
     ((condition) || (ls_first_error_keep(&(tape)->error, LS_FAIL(LS_BAD_INPUT, __VA_ARGS__)), false)))

/* Checks of an op's operands. */
#define LS_REQUIRE_VALUES(tape, x) LS_REQUIRE(tape, (x) && (x)->value, "%s needs a tensor of values", __func__)
#define LS_REQUIRE_SAME_ROWS(tape, a, b)                                                                               \
    LS_REQUIRE(tape, ls_same_rows(a, b), "%s: its tensors differ in the rows that a sample has", __func__)
#define LS_REQUIRE_SAME_SHAPE(tape, a, b)                                                                              \
    (LS_REQUIRE_SAME_ROWS(tape, a, b) &&                                                                               \
     LS_REQUIRE(tape, (a)->cols == (b)->cols, "%s: its tensors have %ld and %ld columns", __func__, (a)->cols,         \
                (b)->cols))
#define LS_REQUIRE_DROPOUT(tape, probability, site)                                                                    \
    LS_REQUIRE(tape, (probability) >= 0 && (probability) < 1 && (site) < LS_MAX_SITES,                                 \
               "%s takes a probability in [0, 1) and a site below 2^20", __func__)
#define LS_REQUIRE_ACTIVATION(tape, activation)                                                                        \
    LS_REQUIRE(tape, (unsigned)(activation) <= LS_GELU_TANH, "%d is no ls_activation", activation)
#define LS_REQUIRE_OUTSIDE_BLOCKS(tape, what)                                                                          \
    LS_REQUIRE(tape, !(tape)->open_blocks, "%s cannot be inside an ls_block, which may run twice", what)
bool ls_one_row_each(const ls_tensor *x);
bool ls_same_rows(const ls_tensor *a, const ls_tensor *b);
bool ls_require_ids(ls_tape *tape, const char *op, const ls_tensor *ids, int64_t limit);
/* NULL, with the reason kept, if this stage may not read it. */
ls_slot *ls_tape_slot(ls_tape *tape, const char *op, const ls_shared *shared);
const float *ls_tape_packed(ls_tape *tape, const ls_shared *shared, ls_layout layout);

/* These return NULL once the tape has failed, so checking the last of several is enough. The first gives the host's
 * memory, and the next two the device's. */
void *ls_tape_take(ls_tape *tape, int64_t count, size_t size);
void *ls_tape_memory(ls_tape *tape, int64_t count, size_t size);
float *ls_tape_floats(ls_tape *tape, int64_t count);
/* The device's copy of an array from ls_tape_take, which on a CPU is that array. */
const void *ls_tape_upload(ls_tape *tape, const void *host, int64_t count, size_t size);
const int64_t *ls_tape_offsets(ls_tape *tape, ls_groups groups);
ls_tensor *ls_tape_tensor(ls_tape *tape, const ls_rows *rows, int64_t cols, bool wants_gradient);
const ls_rows *ls_tape_rows(ls_tape *tape, ls_lengths lengths);
/* Its offsets are NULL once the tape has failed. */
ls_id_lists ls_sorted_ids(ls_tape *tape, ls_tensor *ids);
ls_tensor *ls_tape_input(ls_tape *tape, ls_request request);

void ls_tape_release(ls_tape *tape, float *floats, int64_t count);
/* Recalling releases all the device's memory that was taken since the start that gave `first`, but for `spared`.
 * It returns how many bytes that was. */
int64_t ls_tape_start_lending(ls_tape *tape);
int64_t ls_tape_recall_loans(ls_tape *tape, int64_t first, const void *spared);
/* Keeps a copy of the `size` bytes that begin with `node`, if there will be a backward pass through it. */
void ls_tape_record(ls_tape *tape, const ls_node *node, size_t size);
ls_cursor ls_tape_cursor(const ls_tape *tape);
ls_address ls_tape_dropout_address(const ls_tape *tape, uint32_t site);
int64_t ls_tape_first_grain(const ls_tape *tape);

/* On the device: ls_item_row for each item. */
const int32_t *ls_tape_item_rows(ls_tape *tape);
const ls_sample *ls_cursor_at_view(ls_cursor *cursor, int64_t position);

static inline const ls_sample *ls_cursor_at(ls_cursor *cursor, int64_t item)
{
    if (cursor->unusual)
        return ls_cursor_at_view(cursor, cursor->first + item);
    const int64_t position = cursor->first + item, number = cursor->views > 1 ? position / cursor->views : position;
    cursor->sample.index = cursor->indices ? cursor->indices[number] : number;
    cursor->sample.view = position - number * cursor->views;
    cursor->sample.position = position;
    return &cursor->sample;
}

static inline int64_t ls_size(const ls_tensor *x)
{
    return x->rows->count * x->cols;
}

/* An op takes its output's gradient, or new floats, and gives them to an input, which then owns them. */
float *ls_take_gradient(ls_tensor *out);
void ls_give_gradient(ls_tape *tape, ls_tensor *x, float *gradient);
