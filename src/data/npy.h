/* NumPy's .npy files. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Begins a matrix of float32, whose rows the caller then writes with fwrite. */
void ls_npy_begin(FILE *file, int64_t rows, int64_t cols);
