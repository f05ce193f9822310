/* The little of NCCL's binary interface that lockstep uses, so that a build needs no NCCL. Stable since NCCL 2.14. */
#pragma once

#include <stddef.h>

enum { LS_NCCL_OLDEST = 21400, LS_NCCL_IN_PROGRESS = 7, LS_NCCL_SUM = 0, LS_NCCL_FLOAT = 7, LS_NCCL_DOUBLE = 8 };

#define LS_NCCL_MAGIC 0xCAFEBEEFU

typedef struct ls_nccl_id {
    char bytes[128];
} ls_nccl_id;

/* Later versions have more fields, and give them defaults. */
typedef struct ls_nccl_config {
    size_t size;
    unsigned magic, version;
    int blocking;
} ls_nccl_config;

/* Each has NCCL's name, less its prefix. */
typedef struct ls_nccl_calls {
    int (*GetVersion)(int *version);
    int (*GetUniqueId)(ls_nccl_id *id);
    const char *(*GetErrorString)(int result);
    const char *(*GetLastError)(void *comm);
    int (*CommInitRankConfig)(void **comm, int size, ls_nccl_id id, int rank, ls_nccl_config *config);
    int (*CommGetAsyncError)(void *comm, int *result);
    int (*CommAbort)(void *comm);
    int (*GroupStart)(void);
    int (*GroupEnd)(void);
    int (*ReduceScatter)(const void *from, void *to, size_t each, int type, int operation, void *comm, void *stream);
    int (*AllGather)(const void *from, void *to, size_t each, int type, void *comm, void *stream);
    int (*Broadcast)(const void *from, void *to, size_t count, int type, int root, void *comm, void *stream);
} ls_nccl_calls;
