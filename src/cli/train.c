#include "cli/train.h"

#include "collectives/group.h"

ls_status ls_train_attempt(ls_result **out, const ls_settings *settings, int *exit_code)
{
    ls_start_watching_cards(settings);
    const ls_status status = ls_train(out, settings);
    ls_stop_watching_cards();
    LS_TRY(status);
    const int signal = (int)ls_result_number(*out, "signal");
    *exit_code = signal ? 128 + signal : 0;
    return LS_OK;
}

ls_status ls_train_command(ls_settings *settings, int *exit_code)
{
    const ls_transport *processes;
    LS_TRY(ls_group_join(&processes));
    if (ls_integer(settings, "max-restarts") && processes == ls_group_alone())
        return ls_supervise(settings, exit_code);
    if (ls_integer(settings, "max-restarts"))
        ls_say(settings, "Notice: --max-restarts does nothing under mpirun or srun. There the scheduler's requeue "
                         "repeats the command, which resumes the run.");
    ls_signals signals;
    ls_result *result;
    ls_catch_signals(&signals);
    const ls_status status = ls_train_attempt(&result, settings, exit_code);
    ls_restore_signals(&signals);
    LS_TRY(status);
    if (ls_switch(settings, "json") && ls_group_leads())
        puts(ls_result_json(result));
    ls_result_free(result);
    return LS_OK;
}
