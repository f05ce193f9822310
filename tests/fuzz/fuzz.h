/* The fuzzer's parts. The linker sends the program's calls of NAME to WRAP(NAME), which may go on to __real_NAME. */
#pragma once

#include "base/common.h"

#define WRAP(type, name, ...)                                                                                          \
    type __real_##name(__VA_ARGS__);                                                                                   \
    type __wrap_##name(__VA_ARGS__)

/* checksums.c: changes an input that is about to become the file at `path`, so that its reader believes it. */
void make_believable(const char *path, uint8_t *bytes, size_t size);

/* fence.c: while this is set, the program keeps to the working folder. */
extern bool fenced;
