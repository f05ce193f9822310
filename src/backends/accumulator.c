/* lockstep/exact.h, over the term kernels. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cards.h"
#include "backends/term.h"
#include "numerics/exact.h"

enum { MOST_THREADS = 1024, MOST_EXPONENT = 126 };

struct ls_accumulator {
    ls_device device;
};

/* Gives the caller's arithmetic, which may round otherwise or flush subnormals. New threads inherit the default. */
static fenv_t use_default_arithmetic(void)
{
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static ls_status open_device(ls_device *device, int gpu, int threads)
{
    if (gpu >= 0)
        return ls_card_borrow(device, gpu);
    const ls_kernels *kernels;
    LS_TRY(ls_kernels_named(&kernels, "auto"));
    return ls_device_open(device, kernels, threads, false);
}

ls_status ls_accumulator_new(ls_accumulator **out, int gpu, int threads)
{
    *out = NULL;
    if (threads < 1 || threads > MOST_THREADS)
        return LS_FAIL(LS_BAD_INPUT, "an accumulator takes from 1 to %d threads, not %d", MOST_THREADS, threads);
    ls_accumulator *accumulator = calloc(1, sizeof *accumulator);
    if (!accumulator)
        return LS_OUT_OF_MEMORY();
    const fenv_t callers = use_default_arithmetic();
    const ls_status status = open_device(&accumulator->device, gpu, threads);
    fesetenv(&callers);
    if (status == LS_OK)
        *out = accumulator;
    else
        ls_accumulator_free(accumulator);
    return status;
}

void ls_accumulator_free(ls_accumulator *accumulator)
{
    if (accumulator)
        ls_device_close(&accumulator->device);
    free(accumulator);
}

static ls_status check_term(const ls_term *t, long long number, bool adding)
{
    if (t->count < 0 || (t->count && (!t->values || !t->units || (adding && !t->largest))))
        return LS_FAIL(LS_BAD_INPUT, "term %lld has a negative count, or lacks its values or its sum", number);
    if (t->exponent < -MOST_EXPONENT || t->exponent > MOST_EXPONENT)
        return LS_FAIL(LS_BAD_INPUT, "term %lld has the exponent %d, which is beyond %d", number, t->exponent,
                       MOST_EXPONENT);
    if (adding && t->count && t->rows && (t->cols < 1 || t->count % t->cols))
        return LS_FAIL(LS_BAD_INPUT, "term %lld has %lld values, which are not rows of %d", number, (long long)t->count,
                       t->cols);
    return LS_OK;
}

/* With a `factor`, it settles. */
static ls_status run(ls_device *device, const ls_term *terms, int64_t count, const double *factor, void *stream)
{
    for (int64_t t = 0; t < count; t++)
        LS_TRY(check_term(&terms[t], t, !factor));
    if (device->gpu)
        ls_card_follow(device, stream);
    const fenv_t callers = use_default_arithmetic();
    for (int64_t first = 0; first < count; first += LS_TERMS_AT_ONCE) {
        ls_term_args a = {.count = ls_min(count - first, LS_TERMS_AT_ONCE), .factor = factor ? *factor : 1};
        memcpy(a.terms, terms + first, (size_t)a.count * sizeof *terms);
        (factor ? device->kernels->settle_terms : device->kernels->add_terms)(device, &a);
    }
    fesetenv(&callers);
    return ls_device_status(device);
}

ls_status ls_add_terms(ls_accumulator *accumulator, const ls_term *terms, int64_t count, void *stream)
{
    return run(&accumulator->device, terms, count, NULL, stream);
}

ls_status ls_settle_terms(ls_accumulator *accumulator, const ls_term *terms, int64_t count, double factor, void *stream)
{
    return run(&accumulator->device, terms, count, &factor, stream);
}

int ls_first_exponent(void)
{
    return LS_FIRST_UNIT;
}

bool ls_sum_holds(int *exponent, uint32_t largest, int64_t terms)
{
    const ls_unit_verdict verdict = ls_judge_unit(*exponent, largest, terms);
    *exponent = verdict.next;
    return !verdict.redo;
}
