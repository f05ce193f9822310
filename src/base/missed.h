/* A loader that looks around for its files takes one that it cannot open as absent. If the cause was a lack of memory
 * or a failing disk, it would then load other data than usual. */
#pragma once

#include "base/common.h"

/* After such a failure, while errno is still its own. */
void ls_note_missed(const char *path);
/* The first since this thread last asked, unless the file was truly absent or forbidden; otherwise `status`. */
ls_status ls_unless_missed(ls_status status);
