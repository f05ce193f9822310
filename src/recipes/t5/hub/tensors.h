/* A pretrained T5's tensors, in one safetensors file or in shards. The files stay open, and are read in place. */
#pragma once

#include "data/safetensors.h"
#include "recipes/t5/hub/place.h"
#include "recipes/t5/shape.h"

typedef struct t5_tensors {
    ls_safetensors *shards;
    int count;
    json_t *homes; /* each tensor's shard */
} t5_tensors;

/* Checks every name and shape, settles `own_head`, and adds the values, as float32, to the fingerprint. */
ls_status t5_tensors_open(t5_tensors *out, t5_place *place, t5_shape *shape, uint64_t *fingerprint);
/* The first `count` values, or as many as it has. */
ls_status t5_tensors_read(const t5_tensors *tensors, const char *name, float *values, int64_t count, int64_t *given);
void t5_tensors_close(t5_tensors *tensors);
