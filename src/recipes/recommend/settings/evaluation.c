/* eval_args, metrics and topk. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "recipes/recommend/settings/parts.h"

enum { MAX_NEGATIVES = 1 << 20 };

const char *const rec_metric_names[REC_METRICS] = {"recall", "mrr", "ndcg", "hit", "precision"};

static ls_status read_metrics(rec_scoring *out, const ls_settings *settings)
{
    json_t *metrics = ls_structure(settings, "metrics"), *value;
    for (size_t i = 0; (value = rec_member(metrics, i)) || !i; i++) {
        int metric = 0;
        while (metric < REC_METRICS && !rec_is_word(value, rec_metric_names[metric]))
            metric++;
        if (metric == REC_METRICS)
            return LS_REFUSE(settings, "metrics", "it takes some of [Recall, MRR, NDCG, Hit, Precision], and no other");
        out->metrics[metric] = true;
    }
    return LS_OK;
}

static ls_status read_ks(rec_scoring *out, const ls_settings *settings)
{
    json_t *ks = ls_structure(settings, "topk"), *value;
    for (size_t i = 0; (value = rec_member(ks, i)) || !i; i++) {
        const json_int_t k = json_integer_value(value);
        int place = 0;
        while (place < out->k_count && out->ks[place] < k)
            place++;
        if (place < out->k_count && out->ks[place] == k)
            continue;
        if (k < 1 || k > REC_MAX_K || out->k_count == REC_MAX_KS)
            return LS_REFUSE(settings, "topk",
                             "it takes a whole number from 1 to 4096, or a list of up to six, like [5,10]");
        memmove(out->ks + place + 1, out->ks + place, (size_t)(out->k_count++ - place) * sizeof *out->ks);
        out->ks[place] = (int)k;
    }
    return LS_OK;
}

/* A map that names only one split's mode gives it to both. */
static ls_status read_mode(rec_scoring *out, const ls_settings *settings, ls_split split)
{
    json_t *mode = json_object_get(ls_structure(settings, "eval-args"), "mode");
    if (rec_has_only(mode, "valid|test")) {
        json_t *valid = json_object_get(mode, "valid"), *test = json_object_get(mode, "test");
        mode = test && (split == LS_TEST || !valid) ? test : valid;
    }
    if (!mode || rec_is_word(mode, "full"))
        return LS_OK;
    const char *text = json_is_string(mode) ? json_string_value(mode) : "";
    char *end = NULL;
    out->by_popularity = strncasecmp(text, "pop", 3) == 0;
    if (out->by_popularity || strncasecmp(text, "uni", 3) == 0)
        out->negatives = strtol(text + 3, &end, 10);
    if (!end || *end || out->negatives < 1 || out->negatives > MAX_NEGATIVES)
        return LS_REFUSE(settings, "eval-args", "mode takes full, uniN or popN, with N up to 2^20, as in uni100");
    return LS_OK;
}

ls_status rec_read_scoring(rec_scoring *out, const ls_settings *settings, rec_kind kind, ls_split split)
{
    *out = (rec_scoring){.repeatable = kind == REC_SEQUENTIAL || ls_switch(settings, "repeatable")};
    LS_TRY(read_metrics(out, settings));
    LS_TRY(read_ks(out, settings));
    return read_mode(out, settings, split);
}

rec_splitting rec_read_splitting(const ls_settings *settings)
{
    const json_t *args = ls_structure(settings, "eval-args"), *split = json_object_get(args, "split");
    const json_t *ratios = json_object_get(split, "RS"), *left_out = json_object_get(split, "LS");
    rec_splitting s = {rec_is_word(json_object_get(args, "order"), "TO"),
                       rec_is_word(json_object_get(args, "group_by"), "user"),
                       ratios != NULL,
                       {0, !rec_is_word(left_out, "test_only"), !rec_is_word(left_out, "valid_only")}};
    for (size_t i = 0; ratios && i < 3; i++)
        s.shares[i] = json_number_value(json_array_get(ratios, i));
    return s;
}

/* NULL if it is not a split. */
static json_t *canonical_split(json_t *split)
{
    static const char *const ways[] = {"valid_and_test", "valid_only", "test_only"};
    for (size_t i = 0; i < LS_COUNT(ways); i++)
        if (json_object_size(split) == 1 && rec_is_word(json_object_get(split, "LS"), ways[i]))
            return json_pack("{ss}", "LS", ways[i]);
    double a, b, c;
    if (json_unpack(split, "{s[FFF!]!}", "RS", &a, &b, &c) != 0 || a <= 0 || b < 0 || c < 0)
        return NULL;
    const double sum = a + b + c;
    return json_pack("{s[fff]}", "RS", ls_json_rounded(a / sum), ls_json_rounded(b / sum), ls_json_rounded(c / sum));
}

static json_t *mode_name(const rec_scoring *s)
{
    return s->negatives ? json_sprintf("%s%ld", s->by_popularity ? "pop" : "uni", s->negatives) : json_string("full");
}

static ls_status rewrite_eval_args(ls_settings *settings, rec_kind kind, const rec_scoring *valid,
                                   const rec_scoring *test)
{
    json_t *args = ls_structure(settings, "eval-args"), *given = json_object_get(args, "split");
    const json_t *order = json_object_get(args, "order"), *group = json_object_get(args, "group_by");
    const bool sequential = kind == REC_SEQUENTIAL;
    if (!rec_is_none(args) && !rec_has_only(args, "split|order|group_by|mode"))
        return LS_REFUSE(settings, "eval-args", "it takes a map of split, order, group_by and mode");
    if (order && !rec_is_word(order, sequential ? "TO" : "TO|RO"))
        return LS_REFUSE(settings, "eval-args", sequential ? "a sequence's order must be TO" : "order takes TO or RO");
    if (!rec_is_none(group) && !rec_is_word(group, "user|none"))
        return LS_REFUSE(settings, "eval-args", "group_by takes user or none");
    if (sequential && order && !given)
        ls_say(settings, "Notice: eval_args has no split, so as in RecBole it is RS [0.8,0.1,0.1], not leave-one-out.");
    json_t *split = given                  ? canonical_split(given)
                    : sequential && !order ? json_pack("{ss}", "LS", "valid_and_test")
                                           : json_pack("{s[fff]}", "RS", 0.8, 0.1, 0.1);
    if (!split)
        return LS_REFUSE(settings, "eval-args",
                         "split takes three ratios, as in {'RS': [0.8,0.1,0.1]}, or {'LS': 'valid_and_test'}, or "
                         "valid_only or test_only; there is no other");
    const bool by_user = !group || rec_is_word(group, "user") || json_object_get(split, "LS");
    return ls_rewrite(settings, "eval-args",
                      json_pack("{so ss ss s{so so}}", "split", split, "order",
                                sequential || rec_is_word(order, "TO") ? "TO" : "RO", "group_by",
                                by_user ? "user" : "none", "mode", "valid", mode_name(valid), "test", mode_name(test)));
}

ls_status rec_translate_evaluation(ls_settings *settings, rec_kind kind)
{
    rec_scoring s, test;
    LS_TRY(rec_read_scoring(&s, settings, kind, LS_VALID));
    LS_TRY(rec_read_scoring(&test, settings, kind, LS_TEST));
    if (ls_is_set(settings, "repeatable") && ls_switch(settings, "repeatable") != s.repeatable)
        return LS_REFUSE(settings, "repeatable", "a sequential model ranks seen items too, so it must be True");
    LS_TRY(ls_rewrite(settings, "repeatable", json_boolean(s.repeatable)));
    LS_TRY(rewrite_eval_args(settings, kind, &s, &test));

    json_t *metrics = json_array(), *ks = json_array();
    LS_TRY(ls_rewrite(settings, "metrics", metrics));
    LS_TRY(ls_rewrite(settings, "topk", ks));
    int failed = 0, best_metric = -1, best_k = s.ks[0];
    for (int i = 0; i < REC_METRICS; i++) {
        failed |= s.metrics[i] && json_array_append_new(metrics, json_string(rec_metric_names[i]));
        best_metric = s.metrics[i] && (best_metric < 0 || i == LS_MRR) ? i : best_metric;
    }
    for (int i = 0; i < s.k_count; i++) {
        failed |= json_array_append_new(ks, json_integer(s.ks[i]));
        best_k = s.ks[i] == 10 ? 10 : best_k;
    }
    if (failed)
        return LS_OUT_OF_MEMORY();
    if (ls_is_given(settings, "best-metric") || best_metric < 0 || (best_metric == LS_MRR && best_k == 10))
        return LS_OK;
    ls_say(settings, "Notice: mrr@10 is not computed, so %s@%d picks the best weights; --best-metric names another.",
           rec_metric_names[best_metric], best_k);
    return ls_rewrite(settings, "best-metric", json_sprintf("%s@%d", rec_metric_names[best_metric], best_k));
}
