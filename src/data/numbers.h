/* The numbers in data files, whatever the locale. */
#pragma once

#include "base/common.h"

/* A decimal number, rounded to a double and then to a float, as NumPy and PyTorch do. It is NaN unless all of the text
 * is such a number, and infinite if it is too large. */
float ls_parse_float(const char *text);
/* Digits alone, below 2^53; otherwise -1. */
int64_t ls_parse_count(const char *text);
/* 1 for true, yes, t, y or the number 1; 0 for their opposites; -1 for anything else. */
int ls_parse_bit(const char *text);
