/* `lockstep devices`. */
#include "backends/cards.h"
#include "base/machine.h"
#include "cli/cli.h"
#include "collectives/nccl.h"

static json_t *describe_card(const ls_card *card)
{
    char capability[32];
    int64_t free_bytes = 0;
    const bool usable = ls_card_check(card, &free_bytes) == LS_OK;
    snprintf(capability, sizeof capability, "%d.%d", card->major, card->minor);
    return json_pack("{si ss ss sI sI sb ss*}", "number", card->number, "name", card->name, "capability", capability,
                     "memory_mib", (json_int_t)(card->memory / LS_MIB), "free_mib", (json_int_t)(free_bytes / LS_MIB),
                     "usable", usable, "reason", usable ? NULL : ls_error());
}

static void print_card(const ls_card *card)
{
    int64_t free_bytes;
    printf("gpu   cuda:%d  %s, compute capability %d.%d, ", card->number, card->name, card->major, card->minor);
    if (ls_card_check(card, &free_bytes) == LS_OK)
        printf("%.1f of %.1f GiB free\n", (double)free_bytes / 1024 / LS_MIB, (double)card->memory / 1024 / LS_MIB);
    else
        printf("cannot be used: %s\n", ls_error());
}

static ls_status print_json(ls_limits limits, const ls_cards *cards)
{
    json_t *sets = json_array(), *gpus = json_array();
    for (int i = 0; ls_kernels_at(i); i++)
        json_array_append_new(sets, json_string(ls_kernels_at(i)->name));
    for (int i = 0; i < cards->count; i++)
        json_array_append_new(gpus, describe_card(&cards->at[i]));
    return ls_json_append(stdout, "stdout",
                          json_pack("{s{si sI so} so ss* sb sb}", "cpu", "cores", limits.cpus, "memory_mib",
                                    (json_int_t)(limits.memory / LS_MIB), "isa", sets, "gpus", gpus, "no_gpus",
                                    cards->count ? NULL : cards->absence, "nccl", cards->count && !ls_nccl_obstacle(),
                                    "mpi", !ls_mpi_obstacle()));
}

ls_status ls_print_devices(bool json)
{
    const ls_limits limits = ls_machine_limits();
    ls_cards cards;
    ls_find_cards(&cards);
    if (json)
        return print_json(limits, &cards);
    const char *fastest = "";
    printf("cpu   %d core%s and %.1f GiB for this process; --isa ", limits.cpus, ls_plural(limits.cpus),
           (double)limits.memory / 1024 / LS_MIB);
    for (int i = 0; ls_kernels_at(i); i++) {
        fastest = ls_kernels_at(i)->name;
        printf("%s%s", i ? ", " : "", fastest);
    }
    printf(" (auto: %s)\n", fastest);
    for (int i = 0; i < cards.count; i++)
        print_card(&cards.at[i]);
    if (!cards.count)
        printf("gpu   none: %s\n", cards.absence);
    else if (ls_nccl_obstacle())
        printf("nccl  not available, so GPUs exchange through host memory: %s\n", ls_nccl_obstacle());
    else
        printf("nccl  ready: version %s\n", ls_nccl_version());
    const char *no_mpi = ls_mpi_obstacle();
    if (no_mpi)
        printf("mpi   not available: %s\n", no_mpi);
    else
        puts("mpi   ready: mpirun -n N lockstep train ...");
    return LS_OK;
}
