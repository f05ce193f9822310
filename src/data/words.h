/* A text file whose lines are lists of words. */
#pragma once

#include "data/lines.h"

/* Makes the present line ready for ls_next_word: it must be UTF-8, Unicode's spaces become plain ones, and unless
 * `keep_case` the capitals of Latin, Greek and Cyrillic become small, whatever the locale. */
ls_status ls_prepare_words(ls_lines *lines, bool keep_case);
