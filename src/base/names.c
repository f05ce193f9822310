#include "base/names.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"

const char *ls_name(const ls_names *names, int32_t id)
{
    return id ? names->text + names->starts[id] : "";
}

/* A large table is out of the cache, so a slot holds all of a short name and a look-up reads nothing else. */
typedef struct ls_name_slot {
    char start[12];
    int32_t id;
} ls_name_slot;

static uint64_t place_of(const ls_names *names, const char *name)
{
    return XXH3_64bits(name, strlen(name)) & (uint64_t)(names->slot_count - 1);
}

static ls_name_slot *slot_of(const ls_names *names, const char *name)
{
    for (uint64_t place = place_of(names, name);; place = (place + 1) & (uint64_t)(names->slot_count - 1)) {
        ls_name_slot *slot = &names->slots[place];
        size_t same = 0;
        while (same < sizeof slot->start && name[same] && name[same] == slot->start[same])
            same++;
        if (!slot->id ||
            (same < sizeof slot->start ? name[same] == slot->start[same] : strcmp(ls_name(names, slot->id), name) == 0))
            return slot;
    }
}

static int32_t fill(ls_name_slot *slot, const char *name, int32_t id)
{
    memcpy(slot->start, name, strnlen(name, sizeof slot->start));
    return slot->id = id;
}

int32_t ls_name_id(const ls_names *names, const char *name)
{
    return slot_of(names, name)->id;
}

void ls_names_expect(const ls_names *names, const char *name)
{
    __builtin_prefetch(&names->slots[place_of(names, name)]);
}

static bool rehash(ls_names *names, int64_t slot_count)
{
    enum { AHEAD = 16 };
    ls_name_slot *slots = ls_pages_new(slot_count * (int64_t)sizeof *slots);
    if (!slots)
        return false;
    ls_pages_free(names->slots, names->slot_count * (int64_t)sizeof *slots);
    names->slots = slots;
    names->slot_count = slot_count;
    for (int32_t id = 1; id < names->count; id++) {
        if (id < names->count - AHEAD)
            ls_names_expect(names, ls_name(names, id + AHEAD));
        fill(slot_of(names, ls_name(names, id)), ls_name(names, id), id);
    }
    return true;
}

ls_names *ls_names_new(void)
{
    ls_names *names = calloc(1, sizeof *names);
    if (!names || !rehash(names, 64)) {
        free(names);
        return NULL;
    }
    names->count = 1;
    return names;
}

int32_t ls_names_add(ls_names *names, const char *name)
{
    if (2 * (int64_t)names->count > names->slot_count && !rehash(names, 2 * names->slot_count))
        return 0;
    ls_name_slot *slot = slot_of(names, name);
    if (slot->id)
        return slot->id;
    const int64_t size = (int64_t)strlen(name) + 1;
    char *text = ls_grow(names->text, &names->text_room, names->bytes + size, 1);
    names->text = text ? text : names->text;
    int64_t *starts = ls_grow(names->starts, &names->starts_room, (int64_t)names->count + 1, sizeof *starts);
    names->starts = starts ? starts : names->starts;
    if (!text || !starts || names->count == INT32_MAX)
        return 0;
    starts[names->count] = names->bytes;
    memcpy(text + names->bytes, name, (size_t)size);
    names->bytes += size;
    return fill(slot, name, names->count++);
}

int64_t ls_names_memory(const ls_names *names)
{
    return names->bytes + names->count * (int64_t)sizeof *names->starts +
           names->slot_count * (int64_t)sizeof *names->slots;
}

void ls_names_free(ls_names *names)
{
    if (!names)
        return;
    free(names->text);
    free(names->starts);
    ls_pages_free(names->slots, names->slot_count * (int64_t)sizeof *names->slots);
    free(names);
}
