/* Which worker gets which of a rank's grains, in which micro-batches. */
#pragma once

#include "engine/engine.h"

/* Returns how many workers that takes. */
int ls_deal(ls_engine *engine, const ls_pass *pass);
/* The items of one of the micro-batches that a worker was dealt. */
ls_range ls_dealt_items(const ls_worker *owner, const ls_pass *pass, int64_t micro_batch);
