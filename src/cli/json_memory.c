#include "cli/json_memory.h"

#include <errno.h>
#include <jansson.h>
#include <unistd.h>

#include "base/common.h"

static json_malloc_t underlying;

static void *take_or_end(size_t bytes)
{
    void *block = underlying(bytes);
    if (block)
        return block;
    fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
    _exit(LS_FAILED);
}

void ls_end_when_json_starves(void)
{
    json_malloc_t take;
    json_free_t give_back;
    json_get_alloc_funcs(&take, &give_back);
    underlying = take == take_or_end ? underlying : take;
    json_set_alloc_funcs(take_or_end, give_back);
}
