/* use_gpu, gpu_id and nproc choose among the cards that are here. They never fail, and --device beats them. */
#include <stdlib.h>
#include <string.h>

#include "backends/cards.h"
#include "recipes/recommend/settings/parts.h"

/* A bit for each number in 0, "0,1" or [0, 1]. */
static uint64_t named_cards(const json_t *ids)
{
    uint64_t named = 0;
    char *text = ls_value_text(&(ls_setting){.type = LS_TEXT}, ids);
    for (char *at = text; at && (at = strpbrk(at, "0123456789"));)
        named |= (uint64_t)1 << ls_min(strtol(at, &at, 10), LS_MAX_CARDS - 1);
    free(text);
    return named;
}

ls_status rec_translate_placement(ls_settings *settings)
{
    const json_t *ids = ls_structure(settings, "gpu-id");
    const bool no_gpu = (ls_is_set(settings, "use-gpu") && !ls_switch(settings, "use-gpu")) ||
                        (json_is_string(ids) && !json_string_length(ids));
    const int64_t processes = ls_integer(settings, "nproc");
    uint64_t wanted = rec_is_none(ids) ? 0 : named_cards(ids), present = 0;
    if (ls_is_set(settings, "device") || (!no_gpu && !wanted && !processes))
        return LS_OK;
    if (no_gpu)
        return ls_set(settings, "device", "cpu");
    ls_cards cards;
    ls_find_cards(&cards);
    for (int i = 0; i < cards.count; i++)
        present |= (uint64_t)1 << cards.at[i].number;
    if (wanted & ~present)
        ls_say(settings, "Notice: %s names a GPU that is not here. The result is the same without it.",
               ls_settings_entry(settings, "gpu-id")->origin);
    wanted = wanted & present ? wanted & present : present;
    const int count = __builtin_popcountll(wanted);
    if (processes > ls_max(count, 1))
        ls_say(settings, "Notice: %s, but %d GPU%s can be used. The result is the same on %s.",
               ls_settings_entry(settings, "nproc")->origin, count, ls_plural(count), count ? "fewer" : "the CPU");
    char device[8 + 3 * LS_MAX_CARDS] = "cuda";
    int taken = 0;
    for (int card = 0; card < LS_MAX_CARDS && (!processes || taken < processes); card++)
        if (wanted >> card & 1)
            snprintf(device + strlen(device), sizeof device - strlen(device), "%c%d", taken++ ? ',' : ':', card);
    return taken < cards.count ? ls_set(settings, "device", device) : LS_OK;
}
