/* Writes JPEG files for the tests, with every colour at full resolution unless `subsampled`. */
#pragma once

#include "data/picture.h"

/* Four channels are Adobe's inverted CMYK. */
void write_jpeg(const char *path, ls_picture picture, bool progressive, bool subsampled);
