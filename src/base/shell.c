#include "base/shell.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

ls_path ls_shell_word(const char *text)
{
    const bool plain =
        *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@")];
    ls_path word;
    char *at = plain ? word.text : stpcpy(word.text, "'");
    for (; *text && at < word.text + sizeof word.text - 8; text++)
        if (*text == '\'')
            at = stpcpy(at, "'\\''");
        else
            *at++ = *text;
    stpcpy(at, plain ? "" : "'");
    return word;
}

/* Beside the program or the library; or, for an installed library, in the programs' folder. */
ls_path ls_script_path(const char *name)
{
    static const char *const places[] = {".", LS_BIN_FROM_LIB};
    Dl_info library;
    const char *homes[] = {"/proc/self/exe", dladdr(places, &library) ? library.dli_fname : ""};
    for (size_t i = 0; i < LS_COUNT(homes) * LS_COUNT(places); i++) {
        ls_path home, script;
        if (!realpath(homes[i / LS_COUNT(places)], home.text))
            continue;
        const ls_path folder = ls_path_join(ls_path_parent(home.text).text, places[i % LS_COUNT(places)]);
        if (realpath(ls_path_join(folder.text, name).text, script.text))
            return script;
    }
    return ls_path_join("scripts", name);
}
