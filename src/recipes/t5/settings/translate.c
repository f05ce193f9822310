/* From the Trainer's flags to our settings. */
#include "data/utf8.h"
#include "recipes/t5/settings/parts.h"

enum { LARGEST_BATCH = 1 << 24 };

/* The strongest of the flags that make the batch, or NULL. */
static const char *batch_flag(const ls_settings *settings)
{
    static const char *const names[] = {"per-device-train-batch-size", "gradient-accumulation-steps", "nproc-per-node",
                                        "nnodes"};
    const ls_entry *strongest = ls_settings_entry(settings, names[0]);
    for (size_t i = 1; i < LS_COUNT(names); i++)
        if (ls_settings_entry(settings, names[i])->source > strongest->source)
            strongest = ls_settings_entry(settings, names[i]);
    return strongest->source == LS_FROM_DEFAULT ? NULL : strongest->row.name;
}

static ls_status define_batch(ls_settings *settings)
{
    const char *flag = batch_flag(settings);
    if (!flag)
        return LS_OK;
    const int64_t processes = ls_integer(settings, "nnodes") * ls_integer(settings, "nproc-per-node");
    const int64_t each = ls_integer(settings, "per-device-train-batch-size");
    const int64_t rounds = ls_integer(settings, "gradient-accumulation-steps"), batch = processes * each * rounds;
    const bool names_processes = ls_is_given(settings, "nproc-per-node");
    char product[256];
    snprintf(product, sizeof product,
             "global batch %ld = %ld x %ld x %ld (%s--nproc_per_node x --per_device_train_batch_size x "
             "--gradient_accumulation_steps)",
             batch, processes, each, rounds, ls_integer(settings, "nnodes") > 1 ? "--nnodes times " : "");
    if (batch > LARGEST_BATCH)
        return LS_FAIL(LS_BAD_INPUT, "the %s is over the limit of %d", product, LARGEST_BATCH);
    const ls_entry *ours = ls_settings_entry(settings, "batch");
    if (ours->source > LS_FROM_RUN && ls_integer(settings, "batch") != batch)
        return LS_FAIL(LS_BAD_INPUT, "%s differs from the %s; give one or the other%s", ours->origin, product,
                       names_processes ? ". --nproc_per_node sets the batch only; " T5_CHOOSING_GPUS : "");
    ls_say(settings, "Flags:   %s", product);
    if (names_processes)
        ls_say(settings, "Notice: --nproc_per_node sets the batch only, so leave it as it is on any machine; %s.",
               T5_CHOOSING_GPUS);
    return ls_derive_number(settings, "batch", (double)batch, flag);
}

/* A list of strings, or unset, however it was typed. */
static ls_status tidy_added_tokens(ls_settings *settings)
{
    json_t *given = ls_structure(settings, "added-tokens"), *token;
    if (!given)
        return LS_OK;
    if (json_is_null(given) || (json_is_array(given) && !json_array_size(given))) {
        ls_entry_forget((ls_entry *)ls_settings_entry(settings, "added-tokens"), LS_FROM_CALLER + 1);
        return LS_OK;
    }
    if (!json_is_array(given))
        LS_TRY(ls_rewrite(settings, "added-tokens", json_pack("[O]", given)));
    size_t i;
    json_array_foreach(ls_structure(settings, "added-tokens"), i, token)
    {
        if (!json_string_length(token) || !ls_is_utf8(json_string_value(token)))
            return LS_REFUSE(settings, "added-tokens", "it takes a list of texts in quotes, as in \"[' <', '10']\"");
    }
    return LS_OK;
}

ls_status t5_translate(ls_settings *settings)
{
    ls_idle_keys idle;
    LS_TRY(ls_check_upstream_keys(&idle, settings));
    if (ls_is_set(settings, "data-seed") && ls_integer(settings, "data-seed") != ls_integer(settings, "seed"))
        return LS_REFUSE(settings, "data-seed", "--seed also fixes the order of the data; make the two equal");
    if (ls_switch(settings, "use-cpu"))
        LS_TRY(ls_derive(settings, "device", "cpu", "use-cpu"));
    if (ls_switch(settings, "gradient-checkpointing"))
        LS_TRY(ls_derive(settings, "recompute", "on", "gradient-checkpointing"));
    LS_TRY(t5_translate_optimiser(settings));
    LS_TRY(t5_apply_cfg(settings));
    LS_TRY(tidy_added_tokens(settings));
    LS_TRY(define_batch(settings));
    LS_TRY(t5_translate_phases(settings));
    if (*idle.text)
        ls_say(settings, "Notice: not needed here, and with no effect: %s.", idle.text);
    return LS_OK;
}
