#include "lockstep.h"

int main(int argc, char **argv)
{
    return ls_main(argc, argv, ls_recipes());
}
