/* The unit of an exact sum. Each term is rounded to a whole number of units 2^e, and whole numbers add in any order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LS_FIRST_UNIT = -52 };

/* The magnitude bits of infinity; NaNs lie above. */
#define LS_INFINITE_BITS 0x7F800000U

typedef struct ls_unit_verdict {
    bool redo; /* the sum could have passed 2^53 units, or kept too few bits */
    int next;  /* the exponent for the redo, or for the next step */
} ls_unit_verdict;

/* Judges a sum of `terms` finite terms taken in units of 2^exponent, the largest having the magnitude bits `largest`.
 */
ls_unit_verdict ls_judge_unit(int exponent, uint32_t largest, int64_t terms);

/* 2^exponent, for exponents of a unit and their negatives. */
float ls_power_of_two(int exponent);
