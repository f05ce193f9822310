/* Finds kernels' names and __shared__ variables in the symbol table of the program or library that holds them. */
#pragma once

#include <map>
#include <string>
#include <vector>

namespace stand_in
{

struct Variable {
    char *bytes;
    size_t size;
};

struct Symbols {
    std::map<const void *, std::string> functions;
    std::vector<Variable> shared_variables;
};

const Symbols &symbols_around(const void *function);
std::string function_name(const void *function);

} // namespace stand_in
