/* A user's program whose table is full of what roff and the shells would act on. */
#include <lockstep.h>

static const ls_setting table[] = {
    {.name = "mood",
     .type = LS_CHOICE,
     .choices = "a$(touch ran)|b`touch ran`|c;touch ran|d 'e' \"f\"|g*|h:i\\j|k\nl|été",
     .help = "$(touch ran) `touch ran` ]:[ \\fB\ttab\n.SH INJECTED\n'br café"},
    {.name = "dotted", .type = LS_TEXT, .fallback = "\\*(lq~^", .help = ".so /absent"},
    {.name = "bare", .type = LS_SWITCH},
    {0},
};

int main(int argc, char **argv)
{
    const ls_recipe first = {.name = "first", .summary = "'$(touch ran)' \\\" no comment", .settings = table};
    const ls_recipe second = {.name = "sec\"ond"};
    return ls_main(argc, argv, (const ls_recipe *[]){&first, &second, NULL});
}
