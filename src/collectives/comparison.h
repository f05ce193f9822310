/* Whether the processes of a run were given the same thing, and if not, which one differs and how. */
#pragma once

#include "collectives/group.h"

/* `facts` is an object of names and values; NULL means that memory ran out. Fails everywhere unless all processes have
 * the same, naming the first that differs from the most. */
ls_status ls_agree_on_facts(const ls_transport *processes, json_t *facts);
