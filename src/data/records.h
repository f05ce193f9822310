/* Files of many images of one size, plain or gzipped: CIFAR's binary version, and IDX. */
#pragma once

#include "data/picture.h"

enum { LS_CIFAR_SIDE = 32, LS_CIFAR_BYTES = 3 * LS_CIFAR_SIDE * LS_CIFAR_SIDE };

/* The caller frees `bytes`, even after a failure. */
typedef struct ls_records {
    uint8_t *bytes;
    int64_t size;
    int64_t count, stride; /* of the records, which start at `first.bytes` */
    ls_picture first;
} ls_records;

/* `classes` is 10 or 100. Each picture's label is the byte before it. A file of over `most_bytes` is refused. */
ls_status ls_read_cifar(ls_records *out, const char *path, int classes, int64_t most_bytes);
/* A label is a picture of one byte. */
ls_status ls_read_idx(ls_records *out, const char *path, bool labels, int64_t most_bytes);
