#include "collectives/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"

/* The first rank of the largest set that has one key, and that set's size. */
static ls_alike find_most(const ls_transport *processes, uint64_t key)
{
    const int size = processes->size;
    int64_t best = (int64_t)ls_find_alike(processes, key).count * size + (size - 1 - processes->rank);
    processes->reduce(processes, &best, 1, LS_REDUCE_MAX);
    return (ls_alike){(int)(best / size), size - 1 - (int)(best % size)};
}

static ls_status fetch(json_t **out, const ls_transport *processes, json_t *facts, int root)
{
    char *text = processes->rank == root ? json_dumps(facts, JSON_COMPACT) : NULL;
    int64_t size = text ? (int64_t)strlen(text) + 1 : 0;
    processes->broadcast(processes, &size, sizeof size, root);
    text = text || !size ? text : malloc((size_t)size);
    const ls_status status = ls_agree(processes, text ? LS_OK : LS_OUT_OF_MEMORY());
    if (status == LS_OK) {
        processes->broadcast(processes, text, size, root);
        *out = json_loads(text, 0, NULL);
    }
    free(text);
    return status == LS_OK ? ls_agree(processes, *out ? LS_OK : LS_OUT_OF_MEMORY()) : status;
}

static void print_value(const json_t *value, FILE *out)
{
    char *text = value && !json_is_null(value) ? ls_value_text(&(ls_setting){.type = LS_TEXT}, value) : NULL;
    fputs(text ? text : "unset", out);
    free(text);
}

static void print_difference(const char *name, json_t *own, json_t *usual, int usual_rank, FILE *out)
{
    if (json_equal(own ? own : json_null(), usual ? usual : json_null()))
        return;
    fprintf(out, "\n  %s: ", name);
    print_value(own, out);
    fprintf(out, ", but rank %d has ", usual_rank);
    print_value(usual, out);
}

static void describe(char text[LS_MESSAGE_SIZE], const ls_transport *processes, json_t *own, json_t *usual,
                     ls_alike most)
{
    FILE *out = fmemopen(text, LS_MESSAGE_SIZE - 1, "w");
    if (!out)
        return;
    const int others = processes->size - most.count - 1;
    fprintf(out, "%s differs from %s", ls_name_process(processes->rank).text, ls_name_process(most.index).text);
    if (most.count > 1)
        fprintf(out, " and %d more", most.count - 1);
    if (others)
        fprintf(out, " (as %s %d other rank%s)", others == 1 ? "does" : "do", others, ls_plural(others));
    fputc(':', out);
    const char *name;
    json_t *value;
    json_object_foreach (own, name, value) {
        print_difference(name, value, json_object_get(usual, name), most.index, out);
    }
    json_object_foreach (usual, name, value) {
        if (!json_object_get(own, name))
            print_difference(name, NULL, value, most.index, out);
    }
    fclose(out);
}

ls_status ls_agree_on_facts(const ls_transport *processes, json_t *facts)
{
    LS_TRY(ls_agree(processes, facts ? LS_OK : LS_OUT_OF_MEMORY()));
    const uint64_t own = ls_json_fingerprint(facts, 0);
    const ls_alike most = find_most(processes, own);
    if (most.count == processes->size)
        return LS_OK;
    uint64_t common = own;
    processes->broadcast(processes, &common, sizeof common, most.index);
    int64_t from_last = own == common ? 0 : processes->size - processes->rank;
    processes->reduce(processes, &from_last, 1, LS_REDUCE_MAX);
    const int odd = processes->size - (int)from_last;
    json_t *usual = NULL;
    char message[LS_MESSAGE_SIZE] = "the ranks differ";
    const ls_status status = fetch(&usual, processes, facts, most.index);
    if (status == LS_OK && processes->rank == odd)
        describe(message, processes, facts, usual, most);
    json_decref(usual);
    LS_TRY(status);
    processes->broadcast(processes, message, sizeof message, odd);
    return LS_FAIL(LS_BAD_INPUT, "%s", message);
}
