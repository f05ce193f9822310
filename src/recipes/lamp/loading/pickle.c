/* Upstream's train_valid_test.pt is a Python pickle, which a script that is built and installed with us converts. */
#include <stdlib.h>

#include "base/shell.h"
#include "recipes/lamp/loading/loading.h"

ls_status lamp_refuse_pickle(const char *path)
{
    ls_path converter = ls_script_path("lockstep-convert-pt"), absolute;
    return LS_FAIL(LS_BAD_INPUT,
                   "%s is a Python pickle. This command%s writes its rows beside it as text, with no need for PyTorch; "
                   "after it, repeat yours:\n    python3 %s %s",
                   path, *converter.text == '/' ? "" : ", run in lockstep's source folder,",
                   ls_shell_word(converter.text).text,
                   ls_shell_word(realpath(path, absolute.text) ? absolute.text : path).text);
}
