/* Upstream's train_valid_test.pt is a Python pickle, which a script that is built and installed with us converts. */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/shell.h"
#include "recipes/lamp/loading/loading.h"

#define CONVERTER "lockstep-convert-pt"

/* Beside the program or the library; or, for an installed library, in the bin beside its folder. */
static ls_path find_converter(void)
{
    Dl_info library;
    const char *homes[] = {"/proc/self/exe", dladdr(lamp_data_settings, &library) ? library.dli_fname : ""};
    const char *const places[] = {CONVERTER, "../bin/" CONVERTER};
    for (size_t i = 0; i < LS_COUNT(homes) * LS_COUNT(places); i++) {
        ls_path home, script;
        if (realpath(homes[i / LS_COUNT(places)], home.text) &&
            realpath(ls_path_join(ls_path_parent(home.text).text, places[i % LS_COUNT(places)]).text, script.text))
            return script;
    }
    return (ls_path){""};
}

ls_status lamp_refuse_pickle(const char *path)
{
    ls_path converter = find_converter(), absolute;
    return LS_FAIL(LS_BAD_INPUT,
                   "%s is a Python pickle. This command%s writes its rows beside it as text, with no need for PyTorch; "
                   "after it, repeat yours:\n    python3 %s %s",
                   path, *converter.text ? "" : ", run in lockstep's source folder,",
                   ls_shell_word(*converter.text ? converter.text : "scripts/" CONVERTER).text,
                   ls_shell_word(realpath(path, absolute.text) ? absolute.text : path).text);
}
