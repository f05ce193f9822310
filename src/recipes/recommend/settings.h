/* The settings that both recommenders share, under our names and RecBole's (docs/recommenders.md). */
#pragma once

#include "base/settings.h"
#include "recipes/recommend/catalogue.h"

extern const ls_setting rec_settings[];

/* Turns RecBole's keys into ours, checks them, and gives each value one form. The readers below need that first. */
ls_status rec_translate(ls_settings *settings, rec_kind kind);

enum { REC_MAX_KS = 6, REC_MAX_K = 4096 /* the most that ls_rank keeps */ };
enum { REC_METRICS = LS_PRECISION + 1 };
/* A metric's full name is like recall@10. */
extern const char *const rec_metric_names[REC_METRICS];

typedef struct rec_scoring {
    int ks[REC_MAX_KS], k_count; /* ascending */
    bool metrics[REC_METRICS];
    int64_t negatives; /* 0 for a full ranking; else the N of uniN or popN */
    bool by_popularity, repeatable;
} rec_scoring;

ls_status rec_read_scoring(rec_scoring *out, const ls_settings *settings, rec_kind kind, ls_split split);

typedef struct rec_splitting {
    bool by_time, by_user, by_ratio;
    double shares[3]; /* by ls_split: ratios that add up to 1, or else the rows that each user gives up */
} rec_splitting;

rec_splitting rec_read_splitting(const ls_settings *settings);
