/* Runs one case on the kernels' definitions and on every table, and compares the bytes that they wrote. */
#pragma once

#include "backends/device.h"
#include "support.h"

/* The comments of kernels.h as naive loops. */
extern const ls_kernels definitions;

/* Each table on 1 and on 3 threads; then NULL. */
ls_device *suite_device(int index);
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
