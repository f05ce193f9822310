/* Writing text a token at a time. */
#ifndef LOCKSTEP_DECODE_H
#define LOCKSTEP_DECODE_H

#include "lockstep/tiled.h"

#endif
