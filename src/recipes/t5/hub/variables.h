/* The environment, as huggingface_hub reads it. An empty variable counts as unset. */
#pragma once

#include "base/files.h"

ls_path t5_hub_cache(void);
/* Without a slash at its end. */
ls_path t5_hub_endpoint(void);
/* Empty if there is none. */
ls_path t5_hub_token(void);
/* The variable that forbids the network; or NULL. */
const char *t5_hub_offline(void);
bool t5_hub_shows_progress(void);
/* Seconds. */
long t5_hub_patience(bool downloading);
