/* The two-stage recipe as a program, for tests under mpirun. */
#include "two_stage.h"

int main(int argc, char **argv)
{
    return ls_main(argc, argv, (const ls_recipe *[]){&two_stage, NULL});
}
