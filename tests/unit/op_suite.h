/* Runs one case on the kernels' definitions and on every table, and compares the bytes that they wrote. */
#pragma once

#include "backends/device.h"
#include "support.h"

/* The comments of kernels.h as naive loops. */
extern const ls_kernels definitions;

/* Each CPU table on 1 and on 3 threads, and the first card that works; or with `only_cards`, just that card. */
extern bool only_cards;
int open_suite(void **state);
int close_suite(void **state);

typedef struct shape {
    int64_t rows, cols, depth;
    int variant;
} shape;

/* A case takes its memory from the functions below, and sees the same draws on each device. */
typedef void op_case(ls_device *device, shape s);
void expect_definition(op_case *run, shape s);

/* Draws from -bound to bound, with no room round them, so that a sanitizer sees a stray read. */
float *input(int64_t count, float bound);
/* The same between guards, and compared afterwards. */
float *output(int64_t count, float bound);
/* Zeroed, guarded and compared. */
void *observed(int64_t bytes);
/* Guarded, and full of NaNs. Its content is the kernel's own affair. */
void *workspace(int64_t bytes);
/* Zeroed, and never sent to a card: for the offsets of groups. */
void *on_host(int64_t bytes);

enum { MOST_BUFFERS = 16 };

typedef struct buffer {
    unsigned char *data;
    int64_t bytes, guard;
    bool compared, stays;
} buffer;

/* What the running case has taken. */
typedef struct trace {
    buffer buffers[MOST_BUFFERS];
    int count;
} trace;

extern trace current;

/* on_card.c */
ls_device on_card(ls_device *card);
