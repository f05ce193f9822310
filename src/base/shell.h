/* Commands that we print for people to paste. */
#pragma once

#include "base/files.h"

/* `text` as one word of a shell command, in quotes if it needs them. */
ls_path ls_shell_word(const char *text);
/* A script that is built and installed with us; failing that, its place in the source folder. */
ls_path ls_script_path(const char *name);
