/* The sections of the page. docs/report.md says how to read them. */
#pragma once

#include "report/account.h"
#include "report/html.h"

/* summary.c */
/* A run's letter in its colour, and then with its name. */
void ls_write_letter(FILE *out, const ls_account *run);
void ls_write_name(FILE *out, const ls_account *run);
void ls_write_summary(FILE *out, const ls_accounts *accounts);
void ls_write_scores(FILE *out, const ls_accounts *accounts);

/* comparison.c */
ls_status ls_write_partings(FILE *out, const ls_accounts *accounts);
ls_status ls_write_settings(FILE *out, const ls_accounts *accounts);

/* charts.c */
void ls_write_charts(FILE *out, const ls_accounts *accounts);

/* times.c */
void ls_write_times(FILE *out, const ls_accounts *accounts);
