#include "recipes/t5/hub/config.h"

#include <string.h>

#include "base/files.h"

enum { MAX_SIZE = 1 << 24, MAX_BLOCKS = 128 };

const t5_shape t5_tiny_shape = {.vocabulary = 259,
                                .width = 32,
                                .heads = 2,
                                .head_width = 16,
                                .hidden = 64,
                                .encoder_blocks = 2,
                                .decoder_blocks = 2,
                                .buckets = 32,
                                .max_distance = 128,
                                .dropout = 0.1,
                                .epsilon = 1e-6,
                                .init_factor = 1,
                                .end = 1,
                                .scales_output = true};

/* Keeps its first failure, so that the keys read as a list. */
typedef struct reader {
    const json_t *config;
    const char *path;
    ls_status status;
} reader;

static const json_t *value_of(const reader *r, const char *key)
{
    const json_t *value = json_object_get(r->config, key);
    return json_is_null(value) ? NULL : value;
}

static double number(reader *r, const char *key, double fallback, double min, double max, bool whole)
{
    const json_t *value = value_of(r, key);
    if (json_array_size(value) == 1)
        value = json_array_get(value, 0);
    const double x = value ? json_number_value(value) : fallback;
    if ((!value || json_is_number(value)) && x >= min && x <= max && (!whole || x == (double)(int64_t)x))
        return ls_json_rounded(x);
    if (r->status == LS_OK)
        r->status = LS_FAIL(LS_BAD_INPUT, "%s: %s must be a %snumber from %.9g to %.9g", r->path, key,
                            whole ? "whole " : "", min, max);
    return min;
}

static int64_t whole(reader *r, const char *key, int64_t fallback, int64_t min, int64_t max)
{
    return (int64_t)number(r, key, (double)fallback, (double)min, (double)max, true);
}

static bool truth(reader *r, const char *key, bool fallback)
{
    const json_t *value = value_of(r, key);
    if (value && !json_is_boolean(value) && r->status == LS_OK)
        r->status = LS_FAIL(LS_BAD_INPUT, "%s: %s must be true or false", r->path, key);
    return value ? json_is_true(value) : fallback;
}

static const char *text(const reader *r, const char *key, const char *fallback)
{
    const json_t *value = value_of(r, key);
    return !value ? fallback : json_is_string(value) ? json_string_value(value) : "no text";
}

static ls_status check_architecture(const reader *r, bool *gated)
{
    const char *class = json_string_value(json_array_get(value_of(r, "architectures"), 0));
    const char *type = text(r, "model_type", class && strncmp(class, "T5", 2) != 0 ? class : "t5");
    if (strcmp(type, "t5") != 0)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s describes a model of the architecture \"%.80s\", and this recipe trains T5, T5 v1.1 and "
                       "Flan-T5. Name one of those, such as google-t5/t5-small; for other models there is "
                       "lockstep.torch",
                       r->path, type);
    const char *kind = text(r, "feed_forward_proj", "relu");
    *gated = strcmp(kind, "gated-gelu") == 0;
    if (!*gated && strcmp(kind, "relu") != 0)
        return LS_FAIL(LS_BAD_INPUT, "%s: feed_forward_proj is \"%.80s\", and this recipe has relu and gated-gelu",
                       r->path, kind);
    /* transformers lets these two overrule that key. */
    const char *usual = *gated ? "gelu_new" : "relu", *function = text(r, "dense_act_fn", usual);
    if (strcmp(function, usual) != 0 && !(*gated && strcmp(function, "gelu_pytorch_tanh") == 0))
        return LS_FAIL(LS_BAD_INPUT, "%s: dense_act_fn is \"%.80s\", and with %s this recipe has only %s", r->path,
                       function, kind, usual);
    if (json_is_boolean(value_of(r, "is_gated_act")) && json_is_true(value_of(r, "is_gated_act")) != *gated)
        return LS_FAIL(LS_BAD_INPUT, "%s: is_gated_act contradicts feed_forward_proj, which is %s", r->path, kind);
    return LS_OK;
}

ls_status t5_config_read(t5_shape *out, const json_t *config, const char *path)
{
    reader r = {config, path};
    LS_TRY(check_architecture(&r, &out->gated));
    out->vocabulary = whole(&r, "vocab_size", 32128, 3, MAX_SIZE);
    out->width = whole(&r, "d_model", 512, 1, MAX_SIZE);
    out->heads = whole(&r, "num_heads", 8, 1, 4096);
    out->head_width = whole(&r, "d_kv", 64, 1, 4096);
    out->hidden = whole(&r, "d_ff", 2048, 1, MAX_SIZE);
    out->encoder_blocks = whole(&r, "num_layers", 6, 1, MAX_BLOCKS);
    out->decoder_blocks = whole(&r, "num_decoder_layers", out->encoder_blocks, 1, MAX_BLOCKS);
    out->buckets = whole(&r, "relative_attention_num_buckets", 32, 4, 4096);
    out->max_distance = whole(&r, "relative_attention_max_distance", 128, out->buckets / 2 + 1, MAX_SIZE);
    out->dropout = number(&r, "dropout_rate", 0.1, 0, 0.999, false);
    out->epsilon = number(&r, "layer_norm_epsilon", 1e-6, 1e-30, 1, false);
    out->init_factor = number(&r, "initializer_factor", 1, 0, 1000, false);
    out->pad = (int32_t)whole(&r, "pad_token_id", 0, 0, out->vocabulary - 1);
    out->end = (int32_t)whole(&r, "eos_token_id", 1, 0, out->vocabulary - 1);
    out->start = (int32_t)whole(&r, "decoder_start_token_id", 0, 0, out->vocabulary - 1);
    out->own_head = !truth(&r, "tie_word_embeddings", true);
    out->scales_output = truth(&r, "scale_decoder_outputs", !out->own_head);
    if (r.status == LS_OK && out->end != 1)
        return LS_FAIL(LS_BAD_INPUT, "%s: eos_token_id is %d, and T5's tokenizers end a text with 1", path, out->end);
    return r.status;
}

json_t *t5_config_json(const t5_shape *s)
{
    /* clang-format off */
    return json_pack("{s[s] ss sb sI sI sI sI sI sI sI sI sI sf sf sf si si si ss sb sb}",
                     "architectures", "T5ForConditionalGeneration", "model_type", "t5", "is_encoder_decoder", true,
                     "vocab_size", (json_int_t)s->vocabulary, "d_model", (json_int_t)s->width,
                     "num_heads", (json_int_t)s->heads, "d_kv", (json_int_t)s->head_width,
                     "d_ff", (json_int_t)s->hidden, "num_layers", (json_int_t)s->encoder_blocks,
                     "num_decoder_layers", (json_int_t)s->decoder_blocks,
                     "relative_attention_num_buckets", (json_int_t)s->buckets,
                     "relative_attention_max_distance", (json_int_t)s->max_distance,
                     "dropout_rate", s->dropout, "layer_norm_epsilon", s->epsilon, "initializer_factor", s->init_factor,
                     "pad_token_id", s->pad, "eos_token_id", s->end, "decoder_start_token_id", s->start,
                     "feed_forward_proj", s->gated ? "gated-gelu" : "relu",
                     "tie_word_embeddings", !s->own_head, "scale_decoder_outputs", s->scales_output);
    /* clang-format on */
}
