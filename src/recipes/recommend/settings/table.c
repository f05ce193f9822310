#include "recipes/recommend/settings.h"

#define SCORING (LS_FOR_TRAIN | LS_FOR_EVAL)
#define ALL (LS_FOR_TRAIN | LS_FOR_EVAL | LS_FOR_PREDICT)
#define MOST 2147483646.0

// clang-format off
/* RecBole's keys, of the sorts in base/upstream.h. */
#define PINNED(name, values, reason) {name, LS_STRUCTURE, LS_UPSTREAM, .choices = (values), .help = (reason)}
#define IDLE(name) {name, LS_STRUCTURE, LS_UPSTREAM}
#define OFF "null|false|no|off"
#define REPLACED "it is an old key; use "
#define NO_ALIASES "only the user, item and entity columns hold ids"

const ls_setting rec_settings[] = {
    {"batch", .fallback = "2048", .aliases = "train-batch-size"},
    {"seed", .fallback = "2020"},
    {"epochs", .fallback = "300"},
    {"optimizer", .aliases = "learner"},
    {"patience", .fallback = "11",
     .help = "stop after this many validations in a row with no new best; 0 for never. stopping_step N is N + 1"},
    {"best-metric", .fallback = "mrr@10", .aliases = "valid-metric"},
    {"data", .help = "a folder of atomic files, or one table of user, item and time; eval remembers the run's own"},

    {"user-id-field", LS_TEXT, .fallback = "user_id", .help = "the users' column; the default also finds userId and the like"},
    {"item-id-field", LS_TEXT, .fallback = "item_id", .help = "the items' column; the default also finds movieId and the like"},
    {"time-field", LS_TEXT, .fallback = "timestamp", .help = "the column of times or dates"},
    {"date-format", LS_TEXT, .help = "how dates are written, if that is in doubt, such as %d/%m/%Y"},
    {"field-separator", LS_TEXT, .help = "what lies between columns, if not tab, comma, semicolon, |, :: or spaces"},
    {"load-users", LS_SWITCH, .fallback = "false", .help = "read the .user file, as when load_col lists it"},
    {"load-items", LS_SWITCH, .fallback = "false", .help = "read the .item file, as when load_col lists it"},
    {"filter-inter-by-user-or-item", LS_SWITCH, .fallback = "true", .help = "drop rows whose id is not in those files"},
    {"rm-dup-inter", LS_CHOICE, .fallback = "none", .choices = "none|first|last", .help = "keep one row of each user and item"},
    {"duplicates-by-time", LS_SWITCH, .fallback = "true", .help = "first and last go by time, if there is one, not by line"},
    {"val-interval", LS_STRUCTURE, .help = "keep rows by value, as in \"{'rating': '[3,inf)'}\""},
    {"user-inter-num-interval", LS_STRUCTURE, .fallback = "[0,inf)", .help = "keep users with this many rows"},
    {"item-inter-num-interval", LS_STRUCTURE, .fallback = "[0,inf)", .help = "keep items with this many rows"},

    {"head-entity-id-field", LS_TEXT, .fallback = "head_id", .help = "kgat: a column of the .kg file"},
    {"relation-id-field", LS_TEXT, .fallback = "relation_id", .help = "kgat: a column of the .kg file"},
    {"tail-entity-id-field", LS_TEXT, .fallback = "tail_id", .help = "kgat: a column of the .kg file"},
    {"entity-id-field", LS_TEXT, .fallback = "entity_id", .help = "kgat: a column of the .link file"},
    {"entity-kg-num-interval", LS_STRUCTURE, .fallback = "[0,inf)", .help = "kgat: keep entities with this many triples"},
    {"relation-kg-num-interval", LS_STRUCTURE, .fallback = "[0,inf)", .help = "kgat: keep relations with this many triples"},
    {"kg-reverse-r", LS_SWITCH, .fallback = "false", .help = "kgat: add each triple's reverse"},

    {"eval-args", LS_STRUCTURE,
     .help = "the split (LS or RS), order (TO or RO), group_by (user or none) and mode (full, uniN or popN), as in "
             "\"{'split': {'RS': [8,1,1]}, 'order': 'TO', 'mode': 'uni100'}\""},
    {"metrics", LS_STRUCTURE, .commands = SCORING, .fallback = "[recall, mrr, ndcg, hit, precision]", .help = "any of these"},
    {"topk", LS_STRUCTURE, .commands = SCORING, .fallback = "10", .help = "the k of each metric, or up to six, as in [5,10]"},
    {"repeatable", LS_SWITCH, .fallback = "auto", .help = "rank the items that a user has seen too; auto is true for bert4rec only"},

    {"dataset", LS_TEXT, LS_RUN, SCORING, .aliases = "d", .help = "with --data-path, in place of --data"},
    {"data-path", LS_PATH, LS_RUN, SCORING, "dataset", .help = "the folder that holds the data set's folder"},
    {"user", LS_TEXT, LS_RUN, LS_FOR_PREDICT, .help = "recommend for this user"},
    {"items", LS_TEXT, LS_RUN, LS_FOR_PREDICT, .help = "bert4rec: recommend what follows these items, oldest first"},
    {"all-users", LS_SWITCH, LS_RUN, LS_FOR_PREDICT, .help = "recommend for every user"},
    {"include-seen", LS_SWITCH, LS_RUN, LS_FOR_PREDICT, .help = "also recommend items that the user has seen"},
    {"top-k", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "10", .min = 1, .max = REC_MAX_K, .help = "items for each user"},

    {"stopping-step", LS_INTEGER, LS_UPSTREAM, .min = 0, .max = MOST, .help = "--patience"},
    {"eval-step", LS_INTEGER, LS_UPSTREAM, .min = -MOST, .max = MOST, .help = "--eval-every"},
    {"clip-grad-norm", LS_STRUCTURE, LS_UPSTREAM, .help = "--clip"},
    {"checkpoint-dir", LS_PATH, LS_UPSTREAM, .help = "--out"},
    {"load-col", LS_STRUCTURE, LS_UPSTREAM, .help = "--load-users, --load-items and --duplicates-by-time"},
    {"unload-col", LS_STRUCTURE, LS_UPSTREAM, .help = "the same"},
    {"train-neg-sample-args", LS_STRUCTURE, LS_UPSTREAM, .help = "checked"},
    {"shuffle", LS_SWITCH, LS_UPSTREAM, .help = "checked"},
    {"log-wandb", LS_SWITCH, LS_UPSTREAM, .help = "--report-to"},
    {"use-gpu", LS_SWITCH, LS_UPSTREAM, ALL, .help = "--device"},
    {"gpu-id", LS_STRUCTURE, LS_UPSTREAM, ALL, .help = "--device"},
    {"nproc", LS_INTEGER, LS_UPSTREAM, ALL, .min = 1, .max = 4096, .aliases = "nproc-per-node", .help = "--device"},

    PINNED("benchmark-filename", "null", "files that are split already are not read; join them, and split with eval_args"),
    PINNED("alias-of-user-id", "null", NO_ALIASES),
    PINNED("alias-of-item-id", "null", NO_ALIASES),
    PINNED("alias-of-entity-id", "null", NO_ALIASES),
    PINNED("alias-of-relation-id", "null", NO_ALIASES),
    PINNED("transform", "null|mask_itemseq", "bert4rec masks its sequences, and there is no other transform"),
    PINNED("enable-amp", OFF, "all arithmetic is float32, so that every placement gives the same bytes"),
    PINNED("enable-scaler", OFF, "all arithmetic is float32, which needs no loss scaling"),
    PINNED("precision", "null|float32|fp32|32", "only float32 exists, so that every placement gives the same bytes"),
    PINNED("encoding", "null|utf-8|utf8|utf-8-sig|ascii|iso-8859-1|latin-1|latin1|cp1252|windows-1252",
           "convert the files to UTF-8 with iconv, and remove this key"),
    PINNED("min-user-inter-num", "null", REPLACED "user_inter_num_interval, as in '[5,inf)'"),
    PINNED("max-user-inter-num", "null", REPLACED "user_inter_num_interval, as in '[0,100]'"),
    PINNED("min-item-inter-num", "null", REPLACED "item_inter_num_interval, as in '[5,inf)'"),
    PINNED("max-item-inter-num", "null", REPLACED "item_inter_num_interval, as in '[0,100]'"),
    PINNED("lowest-val", "null", REPLACED "val_interval, as in {'rating': '[3,inf)'}"),
    PINNED("highest-val", "null", REPLACED "val_interval, as in {'rating': '(-inf,3]'}"),
    PINNED("eval-setting", "null", REPLACED "eval_args, as in {'order': 'TO', 'split': {'LS': 'valid_and_test'}, 'mode': 'full'}"),

    /* Processes, loaders, logs and caches. */
    IDLE("multi-gpus"), IDLE("world-size"), IDLE("local-rank"), IDLE("group-offset"), IDLE("ip"), IDLE("port"),
    IDLE("master-addr"), IDLE("master-port"), IDLE("worker"), IDLE("eval-batch-size"), IDLE("reproducibility"),
    IDLE("state"), IDLE("show-progress"), IDLE("loss-decimal-place"), IDLE("metric-decimal-place"),
    IDLE("save-dataset"), IDLE("dataset-save-path"), IDLE("save-dataloaders"), IDLE("dataloaders-save-path"),
    /* Features that neither model reads, and names inside RecBole. */
    IDLE("rating-field"), IDLE("label-field"), IDLE("threshold"), IDLE("seq-separator"), IDLE("seq-len"),
    IDLE("numerical-features"), IDLE("unused-col"), IDLE("additional-feat-suffix"), IDLE("preload-weight"),
    IDLE("normalize-field"), IDLE("normalize-all"), IDLE("discretization"), IDLE("neg-prefix"), IDLE("list-suffix"),
    IDLE("item-list-length-field"), IDLE("position-field"),
    /* RecBole itself does nothing with these for either model. */
    IDLE("require-pow"), IDLE("valid-metric-bigger"), IDLE("neg-sampling"), IDLE("training-neg-sample-num"),
    IDLE("train-rec-step"), IDLE("train-kg-step"),
    /* One file often serves both models. A recipe's own row takes the place of each that it uses. */
    IDLE("max-item-list-length"), IDLE("n-layers"), IDLE("n-heads"), IDLE("hidden-size"), IDLE("inner-size"),
    IDLE("hidden-dropout-prob"), IDLE("attn-dropout-prob"), IDLE("hidden-act"), IDLE("layer-norm-eps"),
    IDLE("initializer-range"), IDLE("mask-ratio"), IDLE("ft-ratio"), IDLE("loss-type"), IDLE("embedding-size"),
    IDLE("kg-embedding-size"), IDLE("layers"), IDLE("mess-dropout"), IDLE("reg-weight"), IDLE("aggregator-type"),
    {0},
};
// clang-format on
