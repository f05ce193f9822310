/* Compiles only if lockstep's copy of NCCL's interface agrees with NVIDIA's header. */
#include <assert.h>
#include <nccl.h>

#include "collectives/nccl_abi.h"

#define SAME(ours, theirs) static_assert((long)(ours) == (long)(theirs), #ours)
#define SAME_FIELD(field)                                                                                              \
    SAME(offsetof(ls_nccl_config, field), offsetof(ncclConfig_t, field));                                              \
    SAME(sizeof((ls_nccl_config){0}.field), sizeof((ncclConfig_t){0}.field))
#define TAKES(call, ...) static_assert(_Generic(nccl##call, ncclResult_t(*)(__VA_ARGS__) : 1, default : 0), #call)

SAME(LS_NCCL_OLDEST, NCCL_VERSION(2, 14, 0));
SAME(0, ncclSuccess);
SAME(LS_NCCL_IN_PROGRESS, ncclInProgress);
SAME(LS_NCCL_SUM, ncclSum);
SAME(LS_NCCL_FLOAT, ncclFloat32);
SAME(LS_NCCL_DOUBLE, ncclFloat64);
SAME(sizeof(ls_nccl_id), sizeof(ncclUniqueId));
SAME(sizeof(void *), sizeof(ncclComm_t));
SAME(sizeof(int), sizeof(ncclResult_t));
SAME(sizeof(int), sizeof(ncclDataType_t));
SAME(sizeof(int), sizeof(ncclRedOp_t));
SAME_FIELD(size);
SAME_FIELD(magic);
SAME_FIELD(version);
SAME_FIELD(blocking);

/* The members of ls_nccl_calls, in NCCL's own types. */
TAKES(GetVersion, int *);
TAKES(GetUniqueId, ncclUniqueId *);
TAKES(CommInitRankConfig, ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *);
TAKES(CommGetAsyncError, ncclComm_t, ncclResult_t *);
TAKES(CommAbort, ncclComm_t);
TAKES(GroupStart, void);
TAKES(GroupEnd, void);
TAKES(ReduceScatter, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t);
TAKES(AllGather, const void *, void *, size_t, ncclDataType_t, ncclComm_t, cudaStream_t);
TAKES(Broadcast, const void *, void *, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t);

/* The header gives this number only inside an initialiser. */
int main(void)
{
    const ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    return config.magic != LS_NCCL_MAGIC;
}
