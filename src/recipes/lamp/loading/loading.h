/* The steps from files to examples (docs/multi-label-data.md). Every format first describes its training file as a
 * schema, unless a run has brought one, and then reads each file under that schema. */
#pragma once

#include "base/files.h"
#include "base/memory.h"
#include "base/settings.h"
#include "data/sheet.h"
#include "recipes/lamp/examples.h"
#include "recipes/lamp/loading/naming.h"

enum { LAMP_MAX_FEATURES = 1 << 24, LAMP_MAX_LABELS = 1 << 20, LAMP_MAX_WORDS = 1 << 16, LAMP_MAX_ROWS = 500000000 };
enum { LAMP_SURVEYED_ROWS = 1000 }; /* these show what a column or a file holds, where nothing declares it */

/* In the order of preference. */
typedef enum lamp_format { LAMP_PAIRED, LAMP_ARFF, LAMP_EXTREME, LAMP_CSV, LAMP_NO_FORMAT } lamp_format;
typedef enum lamp_purpose { LAMP_TRAINING, LAMP_SCORING, LAMP_PREDICTING } lamp_purpose;

typedef struct lamp_loading {
    const ls_settings *settings;
    lamp_purpose purpose;
    lamp_schema *schema;
    const char *schema_origin; /* for messages */
    struct lamp_rows *rows;
    lamp_format format;
    /* By ls_split, and empty where there is none. A file on its own is in the place for training. */
    ls_path files[3];
    ls_path companions[3]; /* of paired files, the labels; of one Extreme Classification file, the row numbers */
    bool alone, named_train;
} lamp_loading;

ls_status lamp_locate(lamp_loading *l);
/* Empty if there is none. `own` says whether it is named after the data, or is merely the only one. */
ls_path lamp_find_xml(const lamp_loading *l, bool *own);
/* The message that says how to convert upstream's pickle. */
ls_status lamp_refuse_pickle(const char *path);

/* A row's parts come in any order. */
struct lamp_rows *lamp_rows_new(void);
void lamp_rows_free(struct lamp_rows *rows);
void lamp_put_feature(struct lamp_rows *rows, int32_t feature, float value);
/* -1 is an unknown word. */
void lamp_put_word(struct lamp_rows *rows, int32_t feature);
void lamp_put_label(struct lamp_rows *rows, int32_t label);
ls_status lamp_end_row(struct lamp_rows *rows, const lamp_schema *schema, const char *path, int64_t line);
int64_t lamp_row_count(const struct lamp_rows *rows);
int64_t lamp_rows_memory(const struct lamp_rows *rows);
/* The most features in a row, or -1 if some value is neither 0 nor 1. */
int64_t lamp_longest_bag(const struct lamp_rows *rows);
/* Fills in the labels of examples that have their count and places. */
ls_status lamp_gather_labels(lamp_examples *examples, const struct lamp_rows *rows);
uint64_t lamp_examples_fingerprint(const lamp_examples *examples, const struct lamp_rows *rows, uint64_t so_far);

/* A schema with empty tables of names. */
ls_status lamp_schema_open(lamp_schema *schema, bool names_features);
/* Counts the names, and checks the limits. */
ls_status lamp_schema_close(lamp_schema *schema, const char *path);
bool lamp_has_schema(const ls_assets *assets);
ls_status lamp_schema_store(const lamp_schema *schema, ls_assets *assets);
uint64_t lamp_schema_fingerprint(const lamp_schema *schema);
void lamp_schema_free(lamp_schema *schema);

/* ARFF and CSV. */
typedef struct lamp_sheet {
    ls_sheet file;
    ls_names *folded; /* the titles in lower case, once a name has not been found as it is */
    int32_t *folded_columns;
} lamp_sheet;
ls_status lamp_sheet_open(lamp_sheet *sheet, const lamp_loading *l, ls_split split);
void lamp_sheet_close(lamp_sheet *sheet);
/* Letter case counts only where it tells columns apart. -1 if there is none. */
int32_t lamp_column_named(lamp_sheet *sheet, const char *name);
/* Marks the columns that a setting lists. */
ls_status lamp_mark_listed(lamp_sheet *sheet, const ls_settings *settings, const char *setting, bool *marks);
ls_status lamp_mark_labels(const lamp_loading *l, lamp_sheet *sheet, bool *marks);
ls_status lamp_describe_columns(lamp_loading *l);
ls_status lamp_read_columns(lamp_loading *l, ls_split split);

ls_status lamp_describe_extreme(lamp_loading *l);
ls_status lamp_read_extreme(lamp_loading *l, ls_split split);
/* Gives each split the rows that its companion file lists. */
ls_status lamp_read_row_numbers(const lamp_loading *l, lamp_examples *splits);

ls_status lamp_describe_paired(lamp_loading *l);
ls_status lamp_read_paired(lamp_loading *l, ls_split split);
