/* Mulan's XML file, which says which attributes of an ARFF file are labels. */
#pragma once

#include "base/names.h"

enum { LS_MAX_LABEL_DEPTH = 1000, LS_MAX_LABEL_FILE_MIB = 256 };

/* Adds the name of every label, at any level of a hierarchy. */
ls_status ls_mulan_read(ls_names *labels, const char *path);
