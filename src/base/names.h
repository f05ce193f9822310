/* Names, numbered from 1 in the order in which they first came. */
#pragma once

#include "base/common.h"

typedef struct ls_names {
    int32_t count; /* with id 0, which has no name */
    char *text;    /* the names in order, each with its NUL */
    int64_t bytes, text_room;
    int64_t *starts, starts_room;
    struct ls_name_slot *slots; /* an open hash table */
    int64_t slot_count;
} ls_names;

/* NULL when out of memory. */
ls_names *ls_names_new(void);
void ls_names_free(ls_names *names);
/* The name's id, new or old; 0 when out of memory. */
int32_t ls_names_add(ls_names *names, const char *name);
/* Starts fetching what adding the name will read. */
void ls_names_expect(const ls_names *names, const char *name);
int64_t ls_names_memory(const ls_names *names);

const char *ls_name(const ls_names *names, int32_t id);
/* 0 if there is no such name. */
int32_t ls_name_id(const ls_names *names, const char *name);
