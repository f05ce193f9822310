/* The flags of Hugging Face's Trainer and of PyTorch's launcher. */
#include "recipes/t5/t5.h"

const ls_setting t5_trainer_flags[] = {
    {"nproc-per-node", LS_INTEGER, LS_UPSTREAM, .fallback = "1", .min = 1, .max = 1 << 16},
    {"per-device-train-batch-size", LS_INTEGER, LS_UPSTREAM, .fallback = "8", .min = 1, .max = 1 << 24},
    {"gradient-accumulation-steps", LS_INTEGER, LS_UPSTREAM, .fallback = "1", .min = 1, .max = 1 << 20},
    {0},
};
