/* use_gpu, gpu_id and nproc choose among the cards that are here. They never fail, and --device beats them. */
#include <stdlib.h>
#include <string.h>

#include "backends/cards.h"
#include "recipes/recommend/settings/parts.h"

/* A bit for each number in 0, "0,1" or [0, 1]. A negative one names the CPU. */
static uint64_t named_cards(const json_t *ids, bool *names_cpu)
{
    uint64_t named = 0;
    char *text = ls_value_text(&(ls_setting){.type = LS_TEXT}, ids);
    for (char *at = text; at && (at = strpbrk(at, "0123456789"));) {
        const bool negative = at > text && at[-1] == '-';
        const int64_t number = ls_min(strtol(at, &at, 10), LS_MAX_CARDS - 1);
        *names_cpu |= negative;
        named |= (uint64_t)!negative << number;
    }
    free(text);
    return named;
}

/* The first `most` of the wanted cards that work. A check opens the card, so the rest are left alone. */
static uint64_t usable_cards(const ls_settings *settings, const ls_cards *cards, uint64_t wanted, int64_t most)
{
    uint64_t usable = 0;
    for (const ls_card *card = cards->at; card < cards->at + cards->count && __builtin_popcountll(usable) < most;
         card++) {
        int64_t free_bytes;
        if (!(wanted >> card->number & 1))
            continue;
        if (ls_card_check(card, &free_bytes) == LS_OK)
            usable |= (uint64_t)1 << card->number;
        else
            ls_say(settings, "Notice: cuda:%d (%s) is not used: %s.", card->number, card->name, ls_error());
    }
    return usable;
}

ls_status rec_translate_placement(ls_settings *settings)
{
    const json_t *ids = ls_structure(settings, "gpu-id");
    bool names_cpu = json_is_string(ids) && !json_string_length(ids);
    uint64_t wanted = rec_is_none(ids) ? 0 : named_cards(ids, &names_cpu), present = 0;
    const bool no_gpu = (ls_is_set(settings, "use-gpu") && !ls_switch(settings, "use-gpu")) || (names_cpu && !wanted);
    const int64_t processes = ls_integer(settings, "nproc");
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
    wanted = usable_cards(settings, &cards, wanted & present ? wanted : present, processes ? processes : LS_MAX_CARDS);
    const int count = __builtin_popcountll(wanted);
    if (processes > ls_max(count, 1))
        ls_say(settings, "Notice: %s, but %d GPU%s can be used. The result is the same on %s.",
               ls_settings_entry(settings, "nproc")->origin, count, ls_plural(count), count ? "fewer" : "the CPU");
    char device[8 + 3 * LS_MAX_CARDS] = "cuda";
    int taken = 0;
    for (int card = 0; card < LS_MAX_CARDS; card++)
        if (wanted >> card & 1)
            snprintf(device + strlen(device), sizeof device - strlen(device), "%c%d", taken++ ? ',' : ':', card);
    return taken < cards.count ? ls_set(settings, "device", taken ? device : "cpu") : LS_OK;
}
