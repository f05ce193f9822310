/* Files become rows of text, and rows become examples. */
#pragma once

#include "base/files.h"
#include "base/team.h"
#include "data/unicode.h"
#include "recipes/t5/examples.h"

#define T5_WIKITQ_SOURCE                                                                                               \
    "Get WikiTableQuestions with `git clone https://github.com/ppasupat/WikiTableQuestions`, and name that folder "    \
    "with --data"

typedef struct t5_row {
    const char *id, *input;
    const char *target;  /* NULL if `predict` is given none; a question's answers have | between them */
    const char *context; /* a question's table, as the file names it */
    int32_t table;       /* its id in `table_paths`; 0 for none */
} t5_row;

typedef struct t5_rows {
    t5_row *at;
    int64_t count, room;
} t5_rows;

/* A table as its file has it, and then as the model reads it. Row 0 is the header. */
typedef struct t5_table {
    int64_t rows, width;
    uint64_t fingerprint;
    bool is_used;
    ls_names *texts;       /* each distinct text once; the rest are ids in it */
    int32_t *cells;        /* as they were read */
    int32_t *short_cells;  /* long ones cut */
    int32_t *small_cells;  /* those in lower case */
    int64_t *pieces, room; /* of each row's short cells, with the marks between them */
} t5_table;

typedef struct t5_loading {
    const ls_settings *settings;
    t5_examples *out;
    bool predicting;
    ls_path files[3]; /* by ls_split; empty if there is none */
    bool alone;       /* no file is held out */
    t5_rows rows[3];
    ls_names *table_paths;
    t5_table *tables; /* by the path's id */
    ls_team *team;
    t5_encoder *encoders; /* by thread */
} t5_loading;

/* locate.c: fills `files`. */
ls_status t5_locate(t5_loading *l);
void t5_note_missing_splits(const t5_loading *l);

/* rows.c */
ls_status t5_read_rows(t5_loading *l, ls_split split);
/* Whether its header is that of WikiTableQuestions' questions. */
bool t5_has_questions(const t5_loading *l, const char *path);
/* Copies the texts, trimmed and with LF between lines. `table` is a path, or NULL. */
ls_status t5_add_row(t5_loading *l, t5_rows *rows, t5_row row, const char *table);
/* NULL when out of memory. */
char *t5_keep_text(ls_arena *arena, ls_span text);

/* tables.c: free the table even if this fails. */
ls_status t5_read_table(t5_table *table, const char *path);
void t5_table_free(t5_table *table);

/* linearise.c */
ls_status t5_shorten_cells(t5_table *table, t5_encoder *encoder);

typedef struct t5_question {
    const t5_row *row;
    const t5_table *table;
    bool training; /* its answers then keep their rows, and are cut as their cells are */
    uint64_t seed;
    int64_t limit;
} t5_question;

typedef struct t5_texts {
    ls_string input, target;
    bool lost_rows;
} t5_texts;

ls_status t5_linearise(t5_texts *out, const t5_question *question, t5_encoder *encoder);

/* prepare.c */
enum { T5_CUT_INPUTS, T5_CUT_TARGETS, T5_CUT_TABLES, T5_UNKNOWN_TARGETS, T5_EMPTY_TEXTS, T5_LOSS_KINDS };

typedef struct t5_losses {
    int64_t of[T5_LOSS_KINDS];
} t5_losses;

/* Starts the threads too. */
ls_status t5_read_tables(t5_loading *l, int cores);
ls_status t5_make_examples(t5_loading *l, const t5_tokenizer *tokenizer, t5_losses *losses);
