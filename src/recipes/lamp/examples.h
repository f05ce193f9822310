/* Multi-label rows in memory, whatever file they came from. */
#pragma once

#include "base/names.h"
#include "lockstep/recipe.h"

enum { LAMP_PADDING, LAMP_UNKNOWN, LAMP_OPENING, LAMP_CLOSING, LAMP_FIRST_WORD };

typedef enum lamp_input_kind {
    LAMP_NUMBERS, /* real features: for the mlp encoder */
    LAMP_BAG,     /* features that are all 0 or 1: for either */
    LAMP_WORDS,   /* words in order: for the graph encoder */
} lamp_input_kind;

/* What a model must know of its data. It is kept in the run's assets. */
typedef struct lamp_schema {
    lamp_input_kind kind;
    int64_t features, labels; /* a word is a feature */
    /* Without the two markers: where words are cut, or the longest bag in the first data. A later bag may be longer. */
    int64_t most_words;
    const char **label_names;
    /* For reading. Id i + 1 names feature or label i. */
    ls_names *feature_ids; /* NULL if features are known by their place alone */
    ls_names *label_ids;
    ls_names *categories; /* the columns that give one feature, COLUMN=VALUE, for each value */
    bool keep_case;
} lamp_schema;

/* Row i is at[starts[i]] to before at[starts[i + 1]]. */
typedef struct lamp_lists {
    int64_t *starts;
    int32_t *at;
} lamp_lists;

typedef struct lamp_examples {
    int64_t count;
    lamp_lists labels; /* ascending */
    const struct lamp_rows *rows;
    int32_t *places; /* among `rows`, which all splits share */
} lamp_examples;

/* Writes `features` floats. Not for LAMP_WORDS. */
void lamp_vector(const lamp_schema *schema, const lamp_examples *examples, int64_t row, float *out);
/* Counts the features that are not 0, and writes them and their values unless given NULL. Not for LAMP_WORDS. */
int64_t lamp_entries(const lamp_examples *examples, int64_t row, int32_t *features, float *values);
/* Feature f is the id LAMP_FIRST_WORD + f, and the markers are included. Not for LAMP_NUMBERS. */
int64_t lamp_token_count(const lamp_examples *examples, int64_t row);
void lamp_tokens(const lamp_examples *examples, int64_t row, int32_t *out);

typedef struct lamp_data {
    lamp_schema schema;
    lamp_examples splits[3]; /* by ls_split */
    struct lamp_rows *rows;
} lamp_data;

/* The recipe's `more_settings`, and a step of its `translate`, which turns -dataroot and -dataset into --data. */
extern const ls_setting lamp_data_settings[];
ls_status lamp_translate_data(ls_settings *settings);

/* Finds and reads the data, under the schema in `assets` if there is one, and otherwise puts one there. Fills in the
 * dataset's fingerprint, samples, bytes and summary. */
ls_status lamp_load_data(lamp_data *data, const ls_settings *settings, ls_assets *assets, ls_dataset *dataset);
/* For a model without data. Does nothing if `data` has its schema. */
ls_status lamp_read_schema(lamp_data *data, const ls_assets *assets);
/* Reads the rows of --data, which need no labels, into splits[LS_TEST]. */
ls_status lamp_load_new_rows(lamp_data *data, const ls_settings *settings);
void lamp_free_data(lamp_data *data);
