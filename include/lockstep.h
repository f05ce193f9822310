/* lockstep: one experiment, one result, on any number of workers. docs/library.md is the guide to this interface. */
#ifndef LOCKSTEP_H
#define LOCKSTEP_H

#include "lockstep/contrast.h"
#include "lockstep/exact.h"
#include "lockstep/model.h"
#include "lockstep/ops.h"
#include "lockstep/recipe.h"
#include "lockstep/run.h"
#include "lockstep/settings.h"
#include "lockstep/status.h"
#include "lockstep/transformer.h"

#endif
