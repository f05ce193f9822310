/* The host's side of some tensors, for reading and writing files. On a CPU it is the tensors themselves. */
#pragma once

#include "backends/device.h"
#include "data/safetensors.h"
#include "ops/model.h"

ls_array ls_weight_array(const ls_shared *weight, const char *prefix, float *values);

typedef struct ls_mirror {
    ls_device *device;
    ls_array *arrays; /* their data is the host's */
    void **memory;    /* each one's place on the device, or NULL */
    int count;
    bool whole; /* there was room for all that was added */
    ls_arena arena;
} ls_mirror;

void ls_mirror_open(ls_mirror *mirror, ls_device *device, int most);
void ls_mirror_add(ls_mirror *mirror, ls_array array, bool on_device);
/* Call after adding. */
ls_status ls_mirror_check(const ls_mirror *mirror);
void ls_mirror_close(ls_mirror *mirror);

/* Both copy the first `count`, and wait. */
ls_status ls_mirror_download(ls_mirror *mirror, int count);
ls_status ls_mirror_upload(ls_mirror *mirror, int count);
