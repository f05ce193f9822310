/* The settings that say where the data is and how it is read. */
#include <string.h>

#include "recipes/lamp/loading/loading.h"

#define ALL (LS_FOR_TRAIN | LS_FOR_EVAL | LS_FOR_PREDICT)

// clang-format off
const ls_setting lamp_data_settings[] = {
    {"data", .help = "a folder or a file: ARFF, CSV, Extreme Classification text, or train_inputs.txt with train_labels.txt"},
    {"dataroot", LS_PATH, LS_RUN, ALL, "data/", .help = "the folder that holds --dataset"},
    {"dataset", LS_TEXT, LS_RUN, ALL, .help = "a folder or a file in --dataroot, in place of --data"},
    {"small", LS_SWITCH, .help = "read the files whose names start with small_"},
    {"labels", LS_TEXT, LS_RUN, .aliases = "label-columns|label-cols",
     .help = "the label columns, as in a,b or tag_* or first..last; or a Mulan XML file"},
    {"ignore-columns", LS_TEXT, LS_RUN, .help = "columns that are neither features nor labels, listed in the same way"},
    {"inputs", LS_CHOICE, LS_RUN, .fallback = "auto", .choices = "words|vectors", .help = "what train_inputs.txt holds"},
    {"val-frac", LS_REAL, .fallback = "0.1", .min = 0, .max = 0.999,
     .help = "the share of the training rows that validates, if no file does"},
    {"fold", LS_INTEGER, .fallback = "1", .min = 1, .max = 1000, .help = "the column of trSplit.txt and tstSplit.txt"},
    {"keep-case", LS_SWITCH, .help = "do not put the words and labels of text files in lower case"},
    {"max-seq-len", LS_INTEGER, .fallback = "300", .min = 1, .max = LAMP_MAX_WORDS, .help = "words in a row; later ones are dropped"},
    {"min-word-count", LS_INTEGER, .fallback = "0", .min = 0, .max = 0x1p53,
     .help = "know only the words and labels that the training file has more often than this"},
    {"summarize-data", LS_SWITCH, LS_UPSTREAM}, /* the opening lines always do */
    {0},
};
// clang-format on

static bool find_set(ls_path *out, const char *root, const char *name)
{
    static const char *const parts[] = {"-train", "_train", "", "_data"}, *const endings[] = {"arff", "csv", "tsv",
                                                                                              "txt"};
    const ls_path plain = *out = *name == '/' ? ls_path_join("", name + 1) : ls_path_join(root, name);
    for (size_t i = 0; i < LS_COUNT(parts) * LS_COUNT(endings) && !ls_exists(out->text); i++)
        snprintf(out->text, sizeof out->text, "%s%s.%s", plain.text, parts[i / LS_COUNT(endings)],
                 endings[i % LS_COUNT(endings)]);
    return ls_exists(out->text);
}

/* --data against -dataset and -dataroot: the stronger source wins, and equals must agree. */
ls_status lamp_translate_data(ls_settings *settings)
{
    const ls_entry *own = ls_settings_entry(settings, "data"), *set = ls_settings_entry(settings, "dataset"),
                   *root = ls_settings_entry(settings, "dataroot"), *rival = root->source > set->source ? root : set;
    const char *data = ls_text(settings, "data"), *parent = ls_text(settings, "dataroot"),
               *name = ls_text(settings, "dataset");
    ls_path found;
    if (rival->source == LS_FROM_DEFAULT || (data && own->source > rival->source))
        return LS_OK;
    if (!name)
        return LS_FAIL(LS_BAD_INPUT, "%s: say which data set in it with -dataset, or give --data alone", root->origin);
    if (data && root->source == LS_FROM_DEFAULT && find_set(&found, data, name))
        return ls_set(settings, "data", found.text);
    const bool exists = find_set(&found, parent, name);
    if (data && own->source == rival->source) {
        const bool agree = root->source == LS_FROM_DEFAULT && strcmp(ls_data_name(data).text, name) == 0;
        return agree || ls_same_file(found.text, data)
                   ? LS_OK
                   : LS_FAIL(LS_BAD_INPUT, "%s and %s name different data; give only one of them", own->origin,
                             rival->origin);
    }
    if (!exists)
        return LS_FAIL(LS_BAD_INPUT,
                       "there is no folder %s, and no ARFF, CSV or text file of that name; name the folder that holds "
                       "%s with -dataroot, or the data itself with --data. Nothing is downloaded",
                       ls_path_join(parent, name).text, name);
    return ls_set(settings, "data", found.text);
}
