#include "gradient_check.h"

#include <math.h>
#include <string.h>

#include "data/safetensors.h"

/* A step of SGD at this rate swamps the weight, so that the difference gives the gradient to float32's precision. */
enum { RATE = 1 << 20 };

void read_weights(weights *out, const finished_run *run)
{
    ls_safetensors file;
    assert_ok(ls_safetensors_open(&file, ls_path_join(run->folder.text, "model.safetensors").text));
    out->count = 0;
    for (void *at = json_object_iter(file.tensors); at; at = json_object_iter_next(file.tensors, at)) {
        float values[MOST_VALUES];
        const ls_range bytes = ls_safetensors_extent(json_object_iter_value(at));
        const int64_t size = (bytes.end - bytes.begin) / (int64_t)sizeof(float);
        assert_true(out->count < MOST_TENSORS && size <= MOST_VALUES);
        assert_ok(ls_safetensors_bytes(&file, bytes.begin, values, bytes.end - bytes.begin));
        struct tensor *tensor = &out->tensors[out->count++];
        snprintf(tensor->name, sizeof tensor->name, "%s", json_object_iter_key(at));
        for (tensor->size = 0; tensor->size < size; tensor->size++)
            tensor->values[tensor->size] = values[tensor->size];
    }
    ls_safetensors_close(&file);
}

const double *weight_named(const weights *w, const char *name)
{
    for (int i = 0; i < w->count; i++)
        if (strcmp(w->tensors[i].name, name) == 0)
            return w->tensors[i].values;
    fail_msg("there is no weight named %s", name);
    return NULL;
}

static double slope(const weights *w, double *value, double (*loss)(const weights *))
{
    const double middle = *value, step = 1e-6;
    *value = middle + step;
    const double above = loss(w);
    *value = middle - step;
    const double below = loss(w);
    *value = middle;
    return (above - below) / (2 * step);
}

void check_gradient(const ls_recipe *recipe, const char *experiment, double (*loss)(const weights *))
{
    const char *one_step = "steps=1 optimizer=sgd eval-every=0 workers=2 micro-batch=1";
    const finished_run still = train(recipe, "%s %s lr=0", experiment, one_step);
    const finished_run moved = train(recipe, "%s %s lr=%d", experiment, one_step, RATE);
    static weights before, after;
    read_weights(&before, &still);
    read_weights(&after, &moved);
    assert_near(logged(&moved, 1, "loss"), loss(&before), 1e-5);

    double errors[MOST_TENSORS] = {0}, norms[MOST_TENSORS] = {0}, whole = 0;
    for (int t = 0; t < before.count; t++) {
        for (int64_t i = 0; i < before.tensors[t].size; i++) {
            double *value = &before.tensors[t].values[i];
            const double expected = slope(&before, value, loss);
            errors[t] = hypot(errors[t], (*value - after.tensors[t].values[i]) / RATE - expected);
            norms[t] = hypot(norms[t], expected);
        }
        whole = hypot(whole, norms[t]);
    }
    assert_near(logged(&moved, 1, "grad_norm") / whole, 1, 1e-4);
    for (int t = 0; t < before.count; t++) {
        const double error = errors[t] / fmax(norms[t], 1e-3 * whole);
        if (norms[t] > 0 || error != 0)
            print_message("%-18s norm %.1e, relative error %.1e\n", before.tensors[t].name, norms[t], error);
        assert_true(error < 1e-4);
    }
}
