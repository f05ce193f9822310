/* What the unit tests share: cmocka, seeded draws, a scratch folder and short training runs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/files.h"
#include "lockstep.h"
#include "numerics/random.h"

#define FOR_EACH(item, array)                                                                                          \
    for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + LS_COUNT(array); (item)++)

#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        if ((call) != LS_OK)                                                                                           \
            fail_msg("%s", ls_error());                                                                                \
    } while (0)

/* NaN is near nothing. */
#define assert_near(value, expected, tolerance) check_near(value, expected, tolerance, __FILE__, __LINE__)
void check_near(double value, double expected, double tolerance, const char *file, int line);
void assert_error_mentions(const char *words);

/* A generator that shares nothing with the product's. */
void seed_draws(uint64_t seed);
uint32_t draw_bits(void);
float draw_between(float low, float high);

/* A word of a Philox block, which test_random.c checks against Random123. */
uint32_t philox_word(ls_address address, uint32_t block, int word);

/* A path that does not exist yet, in a folder that is removed at exit. */
ls_path scratch_path(void);
void put_file(const char *path, const char *text);

/* From pairs such as "steps=3 lr=0.1". */
ls_settings *settings_from(const ls_recipe *recipe, const char *pairs);

typedef struct finished_run {
    ls_status status;
    ls_path folder;
    uint64_t fingerprint;
} finished_run;

finished_run try_training(const ls_recipe *recipe, ls_path folder, const char *pairs);
/* In a new folder. The run must succeed. */
finished_run train(const ls_recipe *recipe, const char *pairs_format, ...) __attribute__((format(printf, 2, 3)));

/* The value of `key` in the first line of metrics.jsonl that has both it and the step; NaN if none does. */
double logged(const finished_run *run, int64_t step, const char *key);
/* Whether the fingerprints, model.safetensors and metrics.jsonl are all equal. */
bool same_bytes(const finished_run *a, const finished_run *b);
