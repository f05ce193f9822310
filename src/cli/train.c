#include "cli/train.h"

#include "collectives/group.h"

ls_status ls_train_command(ls_settings *settings, int *exit_code)
{
    ls_result *result;
    LS_TRY(ls_train_until_signal(&result, settings));
    const int signal = (int)ls_result_number(result, "signal");
    *exit_code = signal ? 128 + signal : 0;
    if (ls_switch(settings, "json") && ls_group_leads())
        puts(ls_result_json(result));
    ls_result_free(result);
    return LS_OK;
}
