/* What a test can ask of the stand-in beyond CUDA. README.md lists the environment variables. */
#pragma once

typedef enum stand_in_order { STAND_IN_FORWARD, STAND_IN_REVERSE, STAND_IN_SHUFFLED } stand_in_order;

#ifdef __cplusplus
extern "C" {
#endif

/* Overrides STAND_IN_ORDER for all work that has not run yet. */
__attribute__((visibility("default"))) void stand_in_set_order(stand_in_order order);

#ifdef __cplusplus
}
#endif
