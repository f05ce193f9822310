#include "recipes/recommend/catalogue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/shell.h"
#include "data/lines.h"
#include "recipes/recommend/loading/loading.h"

#define SIZES_ASSET "catalogue"
#define SIZES_FORMAT "%ld users, %ld items, %ld entities, %ld relations, ids %lx"

/* The attachment is this, the parts, and the fingerprint of both. */
typedef struct header {
    rec_sizes sizes;
    int64_t rows, triples, user_bytes, item_bytes;
} header;

enum { PARTS = 5 };

static header header_of(const rec_catalogue *c)
{
    return (header){c->sizes, c->bounds[3 * c->sizes.users], c->triple_count, c->user_tokens->bytes,
                    c->item_tokens->bytes};
}

static size_t part_bytes(const header *h, int part)
{
    const size_t bytes[PARTS] = {(3 * (size_t)h->sizes.users + 1) * sizeof(int64_t), (size_t)h->rows * sizeof(int32_t),
                                 (size_t)h->triples * sizeof(rec_triple), (size_t)h->user_bytes, (size_t)h->item_bytes};
    return bytes[part];
}

static const void *part_of(const rec_catalogue *c, int part)
{
    const void *parts[PARTS] = {c->bounds, c->item, c->triples, c->user_tokens->text, c->item_tokens->text};
    return parts[part] ? parts[part] : "";
}

static uint64_t fingerprint(const rec_catalogue *c)
{
    const header h = header_of(c);
    uint64_t hash = ls_fingerprint(&h, sizeof h, 0);
    for (int part = 0; part < PARTS; part++)
        hash = ls_fingerprint(part_of(c, part), part_bytes(&h, part), hash);
    return hash;
}

void rec_write(FILE *file, const rec_catalogue *c)
{
    const header h = header_of(c);
    const uint64_t hash = fingerprint(c);
    fwrite(&h, sizeof h, 1, file);
    for (int part = 0; part < PARTS; part++)
        fwrite(part_of(c, part), 1, part_bytes(&h, part), file);
    fwrite(&hash, sizeof hash, 1, file);
}

static ls_names *tokens_from(const char *text, int64_t bytes)
{
    ls_names *tokens = ls_names_new();
    for (const char *at = text; tokens && at < text + bytes; at += strlen(at) + 1) {
        if (!ls_names_add(tokens, at)) {
            ls_names_free(tokens);
            return NULL;
        }
    }
    return tokens;
}

static bool is_id(int64_t id, int64_t count)
{
    return id > 0 && id < count;
}

/* A checksum shows only that the file is as somebody wrote it. */
static bool is_sound(const rec_catalogue *c, const header *h)
{
    const rec_sizes *s = &c->sizes;
    bool sound = c->user_tokens->count == s->users && c->item_tokens->count == s->items && c->bounds[0] == 0 &&
                 c->bounds[3 * s->users] == h->rows && (!s->entities || s->entities >= s->items);
    for (int64_t i = 0; sound && i < 3 * s->users; i++)
        sound = c->bounds[i] <= c->bounds[i + 1];
    for (int64_t row = 0; sound && row < h->rows; row++)
        sound = is_id(c->item[row], s->items);
    for (const rec_triple *t = c->triples; sound && t < c->triples + c->triple_count; t++)
        sound = is_id(t->head, s->entities) && is_id(t->relation, s->relations) && is_id(t->tail, s->entities);
    return sound;
}

/* Gives LS_BAD_INPUT, with no message, if the file is damaged. */
static ls_status read_parts(rec_catalogue *c, FILE *file, const rec_sizes *sizes)
{
    header h;
    struct stat info;
    void *parts[PARTS];
    uint64_t stored, hash;
    if (fstat(fileno(file), &info) != 0 || fread(&h, sizeof h, 1, file) != 1)
        return LS_BAD_INPUT;
    if (memcmp(&h.sizes, sizes, sizeof *sizes) != 0 || ls_min(h.rows, h.triples) < 0 ||
        ls_max(h.rows, h.triples) > info.st_size)
        return LS_BAD_INPUT;
    hash = ls_fingerprint(&h, sizeof h, 0);
    for (int part = 0; part < PARTS; part++) {
        const size_t bytes = part_bytes(&h, part);
        if (bytes > (size_t)info.st_size)
            return LS_BAD_INPUT;
        if (!(parts[part] = ls_arena_zeroed(&c->arena, (int64_t)bytes + 1)))
            return LS_OUT_OF_MEMORY();
        if (fread(parts[part], 1, bytes, file) != bytes)
            return LS_BAD_INPUT;
        hash = ls_fingerprint(parts[part], bytes, hash);
    }
    if (fread(&stored, sizeof stored, 1, file) != 1 || stored != hash)
        return LS_BAD_INPUT;
    c->sizes = h.sizes;
    c->bounds = parts[0];
    c->item = parts[1];
    c->triples = parts[2];
    c->triple_count = h.triples;
    c->user_tokens = tokens_from(parts[3], h.user_bytes);
    c->item_tokens = tokens_from(parts[4], h.item_bytes);
    if (!c->user_tokens || !c->item_tokens)
        return LS_OUT_OF_MEMORY();
    return is_sound(c, &h) ? LS_OK : LS_BAD_INPUT;
}

ls_status rec_read(rec_catalogue *c, const ls_assets *assets)
{
    const char *path = ls_attachment(assets);
    rec_sizes sizes;
    LS_TRY(rec_read_sizes(&sizes, assets));
    if (path && ls_exists(path))
        LS_TRY(ls_check_file(path));
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return LS_FAIL(LS_BAD_INPUT, "cannot read the run's ids and histories in %s: %s; copy the whole folder",
                       path ? path : "its folder", strerror(path ? errno : ENOENT));
    const ls_status status = read_parts(c, file, &sizes);
    fclose(file);
    return status == LS_BAD_INPUT
               ? LS_FAIL(status, "%s is damaged, or is another run's; copy it again, or repeat the train command", path)
               : status;
}

ls_status rec_read_sizes(rec_sizes *s, const ls_assets *assets)
{
    const char *text = ls_asset(assets, SIZES_ASSET);
    uint64_t ids;
    if (!text || sscanf(text, SIZES_FORMAT, &s->users, &s->items, &s->entities, &s->relations, &ids) != 5 ||
        ls_min(s->users, s->items) < 2 || ls_min(s->entities, s->relations) < 0 ||
        ls_max(ls_max(s->users, s->items), ls_max(s->entities, s->relations)) > INT32_MAX)
        return LS_FAIL(LS_BAD_INPUT, "the run's assets.json is damaged: it lacks the counts of users and items");
    return LS_OK;
}

static ls_status keep_sizes(const rec_catalogue *c, uint64_t graph_ids, ls_assets *assets)
{
    const uint64_t ids = ls_fingerprint(c->item_tokens->text, (size_t)c->item_tokens->bytes,
                                        ls_fingerprint(c->user_tokens->text, (size_t)c->user_tokens->bytes, graph_ids));
    char text[256];
    snprintf(text, sizeof text, SIZES_FORMAT, c->sizes.users, c->sizes.items, c->sizes.entities, c->sizes.relations,
             ids);
    const char *before = ls_asset(assets, SIZES_ASSET);
    if (before && strcmp(before, text) != 0)
        return LS_FAIL(
            LS_BAD_INPUT,
            "this data numbers its users and items otherwise than the run's did%s, so the weights do not fit "
            "it. With padding, the run has %s; this has %s. Use the run's data and filters, or train afresh",
            graph_ids ? " (or its entities and relations, which go by the order of the .kg file)" : "", before, text);
    return ls_asset_put(assets, SIZES_ASSET, text);
}

/* Whether the weights to start from are those of a run with other data or another split. */
static bool starts_from_other_data(const ls_settings *settings, uint64_t data)
{
    const char *start = ls_text(settings, "init-from");
    json_t *record;
    if (!start ||
        ls_json_read(&record,
                     ls_path_join(ls_is_folder(start) ? start : ls_path_parent(start).text, "run.json").text) != LS_OK)
        return false;
    const bool other = ls_json_hash_value(json_object_get(record, "data")) != data;
    json_decref(record);
    return other;
}

/* One row more or less changes the whole shuffle, and so which rows are held out. */
static ls_status check_shuffled_split(const ls_settings *settings, const ls_dataset *data)
{
    if (data->trained_on && data->trained_on != data->fingerprint)
        return LS_FAIL(LS_BAD_INPUT,
                       "this data is not what the run was trained on, and order RO would split it afresh, so rows "
                       "that were trained on would be scored as held out. Use the run's data, or train with order TO "
                       "to score newer rows");
    if (!data->trained_on && starts_from_other_data(settings, data->fingerprint))
        ls_say(settings, "Notice: order RO splits this data afresh, so held-out rows may be ones that --init-from was "
                         "trained on, and score too well.");
    return LS_OK;
}

static void suggest_user(const rec_catalogue *c, ls_dataset *data)
{
    const char *user = ls_name(c->user_tokens, 1);
    const int length =
        snprintf(data->next, sizeof data->next, "--user%c%s", *user == '-' ? '=' : ' ', ls_shell_word(user).text);
    if (length >= (int)sizeof data->next)
        snprintf(data->next, sizeof data->next, "--all-users");
}

static void describe(const rec_catalogue *c, const rec_loading *l, ls_dataset *data)
{
    const header h = header_of(c);
    data->fingerprint = fingerprint(c);
    data->bytes = c->arena.used + ls_names_memory(c->user_tokens) + ls_names_memory(c->item_tokens);
    if (ls_is_set(l->settings, "eval-step"))
        data->eval_epochs = ls_integer(l->settings, "eval-step") > 0 ? ls_integer(l->settings, "eval-step") : -1;
    suggest_user(c, data);
    char filtered[64] = "", graph[128] = "";
    if (h.rows < l->rows_read)
        snprintf(filtered, sizeof filtered, " (of %ld before filters)", l->rows_read);
    if (h.triples)
        snprintf(graph, sizeof graph, ", %ld entities, %ld triples", h.sizes.entities - 1, h.triples);
    snprintf(data->summary, sizeof data->summary, "%ld users, %ld items, %ld interactions%s%s", h.sizes.users - 1,
             h.sizes.items - 1, h.rows, filtered, graph);
}

static ls_status load(rec_loading *l, rec_catalogue *c)
{
    for (int space = 0; space < REC_SPACES; space++)
        if (!(l->tokens[space] = ls_names_new()))
            return LS_OUT_OF_MEMORY();
    LS_TRY(rec_locate(l));
    LS_TRY(rec_read_files(l));
    LS_TRY(rec_filter(l));
    LS_TRY(rec_number(l, c));
    return rec_split(l, c);
}

ls_status rec_load(rec_catalogue *c, rec_kind kind, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    rec_loading l = {settings, kind, rec_read_splitting(settings)};
    const ls_status status = load(&l, c);
    if (status == LS_OK)
        describe(c, &l, data);
    for (int space = 0; space < REC_SPACES; space++)
        ls_names_free(l.tokens[space]);
    free(l.sides[REC_USER].kept);
    free(l.sides[REC_ITEM].kept);
    free(l.rows);
    free(l.triples);
    free(l.links);
    ls_arena_free(&l.scratch);
    LS_TRY(status);
    LS_TRY(keep_sizes(c, l.graph_ids, assets));
    return l.splitting.by_time ? LS_OK : check_shuffled_split(settings, data);
}

void rec_free(rec_catalogue *c)
{
    ls_names_free(c->user_tokens);
    ls_names_free(c->item_tokens);
    ls_arena_free(&c->arena);
    *c = (rec_catalogue){0};
}
