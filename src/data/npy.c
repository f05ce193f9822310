#include "data/npy.h"

#include <inttypes.h>

/* Version 1.0: the values start at a multiple of 64 bytes, after a Python literal that is padded with spaces. */
void ls_npy_begin(FILE *file, int64_t rows, int64_t cols)
{
    enum { OPENING = 10, LITERAL = 128 - OPENING };
    const unsigned char opening[OPENING] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, LITERAL, 0};
    char literal[LITERAL];
    snprintf(literal, sizeof literal, "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRId64 ", %" PRId64 "), }",
             rows, cols);
    fwrite(opening, 1, sizeof opening, file);
    fprintf(file, "%-*s\n", LITERAL - 1, literal);
}
