#include "engine/seats.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "backends/vitals.h"
#include "base/settings.h"
#include "lockstep/recipe.h"

#define MOST_HELD_BACK (1024 * LS_MIB) /* of a card's free memory, for NCCL and the driver */
#define LEAST_FOR_A_TAPE (64 * LS_MIB)

void ls_describe_cards(char *out, size_t size, const ls_card *cards, int count)
{
    *out = '\0';
    for (int i = 0; i < count; i++) {
        const bool opens = !i || strcmp(cards[i].name, cards[i - 1].name) != 0;
        const bool closes = i + 1 == count || strcmp(cards[i].name, cards[i + 1].name) != 0;
        const size_t used = strlen(out);
        snprintf(out + used, size - used, closes ? "%s%d (%s)" : "%s%d",
                 !i      ? "cuda:"
                 : opens ? ", cuda:"
                         : ",",
                 cards[i].number, cards[i].name);
    }
}

/* Passes "cuda" or "gpu", and a colon. */
static const char *skip_prefix(const char *text)
{
    text += strspn(text, " ");
    text += strncasecmp(text, "cuda", 4) == 0 ? 4 : strncasecmp(text, "gpu", 3) == 0 ? 3 : 0;
    return text + (*text == ':' && text[1]);
}

static ls_status read_numbers(const char *device, long *numbers, int *count)
{
    for (const char *at = skip_prefix(device); *at; at = skip_prefix(at + (*at == ','))) {
        char *end;
        const long number = strtol(at, &end, 10);
        if (!isdigit((unsigned char)at[strspn(at, " ")]) || *count == LS_MAX_CARDS)
            return LS_FAIL(LS_BAD_INPUT, "--device takes auto, cpu, cuda, or cards as in cuda:0,2; not \"%s\"", device);
        for (int i = 0; i < *count; i++)
            if (numbers[i] == number)
                return LS_FAIL(LS_BAD_INPUT, "--device %s names a card twice; for several workers on it, use --workers",
                               device);
        numbers[(*count)++] = number;
        at = end;
    }
    return LS_OK;
}

static ls_status read_wish(ls_device_wish *wish, const ls_settings *settings)
{
    const char *device = ls_text(settings, "device");
    *wish = (ls_device_wish){!device || !*device              ? LS_ANY_DEVICE
                             : strcasecmp(device, "cpu") == 0 ? LS_CPU_ONLY
                                                              : LS_ANY_CARDS};
    if (wish->kind == LS_ANY_DEVICE)
        ls_find_cards(&wish->cards);
    if (wish->kind != LS_ANY_CARDS)
        return LS_OK;
    long numbers[LS_MAX_CARDS];
    int count = 0;
    LS_TRY(read_numbers(device, numbers, &count));
    ls_cards all;
    ls_find_cards(&all);
    if (!all.count)
        return LS_FAIL(LS_BAD_INPUT, "--device %s, but there is no GPU to use: %s. Or use --device cpu", device,
                       all.absence);
    wish->cards = all;
    for (int i = 0; i < count; i++) {
        char present[1024];
        ls_describe_cards(present, sizeof present, all.at, all.count);
        if (numbers[i] >= all.count)
            return LS_FAIL(LS_BAD_INPUT, "--device %s: there is no cuda:%ld. Choose among %s%s", device, numbers[i],
                           present,
                           getenv("CUDA_VISIBLE_DEVICES") ? "; CUDA_VISIBLE_DEVICES numbers its cards from 0" : "");
        wish->cards.at[i] = all.at[numbers[i]];
        wish->cards.count = i + 1;
        wish->kind = LS_LISTED_CARDS;
    }
    return LS_OK;
}

/* Of the cards that the run began with, those that are still there and have failed least. A fault often passes with the
 * process, so the last ones are tried again; `auto` gives them one more chance, and then takes the CPU. */
static ls_status wish_for_survivors(ls_device_wish *wish, const ls_settings *settings)
{
    const char *device = ls_text(settings, "device");
    ls_cards all;
    ls_find_cards(&all);
    *wish = (ls_device_wish){device && *device ? LS_ANY_CARDS : LS_ANY_DEVICE};
    int fewest = wish->kind == LS_ANY_DEVICE ? 1 : INT32_MAX;
    for (const ls_card *card = all.at; card < all.at + all.count; card++)
        if (ls_card_vitals_of(card))
            fewest = (int)ls_min(fewest, ls_card_vitals_of(card)->failures);
    for (const ls_card *card = all.at; card < all.at + all.count; card++) {
        const ls_card_vitals *vitals = ls_card_vitals_of(card);
        if (vitals && vitals->failures <= fewest)
            wish->cards.at[wish->cards.count++] = *card;
        else if (vitals)
            ls_say(settings, "Notice: cuda:%d (%s) is left out, since it has failed.", card->number, card->name);
    }
    if (!wish->cards.count && wish->kind == LS_ANY_CARDS)
        return LS_FAIL(LS_FAILED, "the cards of --device %s are gone; see what `nvidia-smi` says", device);
    return LS_OK;
}

ls_status ls_read_device_wish(ls_device_wish *wish, const ls_settings *settings)
{
    if (ls_run_vitals->restarts && ls_run_vitals->card_count)
        return wish_for_survivors(wish, settings);
    LS_TRY(read_wish(wish, settings));
    for (int i = 0; i < wish->cards.count; i++)
        ls_vitals_enter(&wish->cards.at[i]);
    return LS_OK;
}

typedef struct choice {
    const ls_device_wish *wish;
    const ls_settings *settings;
    const ls_transport *processes;
    ls_seat_demand demand;
    ls_alike neighbours; /* the processes that see these same cards */
} choice;

/* Each process knows only its own cards, so each speaks for itself. */
__attribute__((format(printf, 2, 3))) static void notice(const choice *c, const char *format, ...)
{
    char text[LS_MESSAGE_SIZE], where[32] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (c->processes->size > 1)
        snprintf(where, sizeof where, " from rank %d", c->processes->rank);
    if (!ls_switch(c->settings, "quiet"))
        fprintf(stderr, "Notice%s: %s.\n", where, text);
}

static ls_status check_card(const choice *c, const ls_card *card, int64_t *memory)
{
    int64_t free_bytes;
    ls_card_call_begin(ls_card_vitals_of(card));
    const ls_status status = ls_card_check(card, &free_bytes);
    ls_card_call_end(ls_card_vitals_of(card));
    LS_TRY(status);
    *memory = free_bytes - ls_min(free_bytes / 8, MOST_HELD_BACK);
    const int64_t needed = c->demand.fixed_bytes + LEAST_FOR_A_TAPE;
    if (*memory < needed)
        return LS_FAIL(LS_BAD_INPUT, "%ld of its %ld MiB are free, and this model needs over %ld; %s",
                       free_bytes / LS_MIB, card->memory / LS_MIB, needed / LS_MIB,
                       needed < card->memory - card->memory / 8
                           ? "wait for the other jobs on it, which `nvidia-smi` shows"
                           : "make the model smaller");
    return LS_OK;
}

/* Looking at a card takes some of its memory, so those that are not needed are left untouched. */
static ls_status take_cards(ls_seats *seats, const choice *c, ls_range own, int64_t asked)
{
    const bool listed = c->wish->kind == LS_LISTED_CARDS;
    const int64_t grains = ls_ceil_div(c->demand.grains, c->processes->size);
    const int64_t wanted = asked ? asked : listed ? LS_MAX_CARDS : grains;
    for (const ls_card *card = c->wish->cards.at + own.begin; card < c->wish->cards.at + own.end; card++) {
        if (seats->card_count == wanted) {
            char rest[1024];
            seats->spare = (int)(c->wish->cards.at + own.end - card);
            ls_describe_cards(rest, sizeof rest, card, seats->spare);
            if (!asked)
                notice(c,
                       "%s would have no work, since the batch is %ld grain%s; a larger --batch or a smaller --grain, "
                       "which change the result, make more",
                       rest, c->demand.grains, ls_plural(c->demand.grains));
            else if (ls_is_set(c->settings, "workers") && asked == c->demand.workers)
                notice(c, "--workers %ld leaves %s unused", asked, rest);
            break;
        }
        if (check_card(c, card, &seats->memory[seats->card_count]) == LS_OK)
            seats->cards[seats->card_count++] = *card;
        else if (listed ||
                 (c->wish->kind == LS_ANY_CARDS && !seats->card_count && card + 1 == c->wish->cards.at + own.end))
            return LS_FAIL(ls_run_vitals->restarts ? LS_FAILED : LS_BAD_INPUT,
                           "--device %s: cuda:%d (%s) cannot be used: %s. Or choose another --device",
                           ls_text(c->settings, "device"), card->number, card->name, ls_error());
        else
            notice(c, "cuda:%d (%s) is not used: %s", card->number, card->name, ls_error());
    }
    return LS_OK;
}

static ls_status choose(ls_seats *seats, const choice *c)
{
    const ls_cards *cards = &c->wish->cards;
    const bool optional = c->wish->kind == LS_ANY_DEVICE, speaks = c->neighbours.index == 0;
    if (!cards->count && cards->installed && speaks)
        notice(c, "this machine's NVIDIA card is not used: %s", cards->absence);
    if (!cards->count)
        return LS_OK;
    if (optional && ls_is_set(c->settings, "isa") && !ls_text_is(c->settings, "isa", "auto")) {
        if (speaks)
            notice(c, "the GPUs are not used, since --isa names the CPU's instructions; leave it out to use them");
        return LS_OK;
    }
    const ls_range share = ls_share(c->demand.workers, c->processes->size, c->processes->rank);
    const int64_t asked = share.end - share.begin, index = c->neighbours.index;
    const ls_range own = c->neighbours.count <= cards->count
                             ? ls_share(cards->count, c->neighbours.count, index)
                             : (ls_range){index % cards->count, index % cards->count + 1};
    LS_TRY(take_cards(seats, c, own, asked));
    seats->workers = (int)(asked && seats->card_count ? asked : seats->card_count);
    if (ls_run_vitals->restarts && seats->card_count < ls_run_vitals->card_count) /* --workers counted lost cards too */
        seats->workers = seats->card_count;
    if (seats->workers <= LS_MOST_WORKERS_ON_A_CARD * seats->card_count)
        return LS_OK;
    if (!optional)
        return LS_FAIL(LS_BAD_INPUT, "a card takes %d workers at most, and is fastest with one; leave --workers out",
                       LS_MOST_WORKERS_ON_A_CARD);
    notice(c, "the GPUs are not used, since a card takes %d workers at most; leave --workers out to use them",
           LS_MOST_WORKERS_ON_A_CARD);
    *seats = (ls_seats){0};
    return LS_OK;
}

ls_status ls_choose_seats(ls_seats *seats, const ls_device_wish *wish, const ls_settings *settings,
                          const ls_transport *processes, ls_seat_demand demand)
{
    *seats = (ls_seats){0};
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    uint64_t view = wish->cards.count ? 0 : ls_fingerprint(host, strlen(host), 0);
    for (int i = 0; i < wish->cards.count; i++)
        view = ls_fingerprint(&wish->cards.at[i].identity, sizeof(uint64_t), view);
    const choice c = {wish, settings, processes, demand, ls_find_alike(processes, view)};
    if (demand.workers && demand.workers < processes->size)
        return LS_FAIL(LS_BAD_INPUT,
                       "--workers %ld is fewer than the %d ranks that were started, and each rank is at least one "
                       "worker; leave --workers out",
                       demand.workers, processes->size);
    return ls_agree(processes, choose(seats, &c));
}

void ls_rotate_seats(ls_seats *seats)
{
    const ls_seats before = *seats;
    for (int i = 0; i < seats->card_count; i++) {
        seats->cards[i] = before.cards[(i + 1) % seats->card_count];
        seats->memory[i] = before.memory[(i + 1) % seats->card_count];
    }
}
