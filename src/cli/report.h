/* The `report` command. */
#pragma once

#include "base/common.h"

ls_status ls_report_command(int count, char *const *words);
