/* Stands in for parts that are not written yet. */
#include "base/error.h"
#include "recipes/t5/t5.h"
#define WEAK __attribute__((weak))
WEAK ls_tensor *ls_tiled_attention(ls_tape *t, ls_tensor *q, ls_tensor *k, ls_tensor *v, ls_tiled_spec s) { return NULL; }
WEAK ls_status t5_source_open(t5_source *o, const ls_settings *s, const ls_assets *a, ls_assets *k) { return LS_FAIL(LS_FAILED, "no source yet"); }
WEAK void t5_source_close(t5_source *s) {}
WEAK ls_status t5_examples_load(t5_examples *o, const t5_tokenizer *t, const ls_settings *s, ls_assets *a, ls_dataset *d) { return LS_FAIL(LS_FAILED, "no data yet"); }
WEAK void t5_examples_free(t5_examples *e) {}
WEAK ls_status t5_tokenizer_open(t5_tokenizer **o, t5_tokenizer_spec s) { return LS_FAIL(LS_FAILED, "no tokenizer yet"); }
WEAK void t5_tokenizer_close(t5_tokenizer *t) {}
WEAK int64_t t5_token_count(const t5_tokenizer *t) { return 0; }
WEAK ls_status t5_examples_ask(t5_examples *o, const t5_tokenizer *t, const ls_settings *s, const ls_assets *a) { return LS_FAIL(LS_FAILED, "no data yet"); }
WEAK bool t5_is_right(const t5_examples *a, const t5_example *e, const char *p) { return false; }
WEAK char *t5_decode(const t5_tokenizer *t, const int32_t *ids, int64_t count) { return NULL; }
