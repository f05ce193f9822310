/* Commands that we print for people to paste. */
#pragma once

#include "base/files.h"

/* `text` as one word of a shell command, in quotes if it needs them. */
ls_path ls_shell_word(const char *text);
