#include "base/shell.h"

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
