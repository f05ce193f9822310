#include "symbols.h"

#include <cstring>
#include <cxxabi.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

#pragma weak __asan_region_is_poisoned

namespace stand_in
{

template <class T> static const T *at(const void *file, size_t offset)
{
    return reinterpret_cast<const T *>(static_cast<const char *>(file) + offset);
}

/* clang counts the sanitizer's red zone into a symbol's size. */
static Variable without_red_zone(char *bytes, size_t size)
{
    const void *red_zone = __asan_region_is_poisoned ? __asan_region_is_poisoned(bytes, size) : nullptr;
    return {bytes, red_zone ? static_cast<const char *>(red_zone) - bytes : size};
}

static void add_symbol(Symbols &symbols, const Elf64_Sym &symbol, const char *name, uintptr_t load_address)
{
    char *address = (char *)(load_address + symbol.st_value); // NOLINT(performance-no-int-to-ptr)
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (type == STT_FUNC)
        symbols.functions[address] = name;
    if (type == STT_OBJECT && !strncmp(name, "_Z", 2) && strstr(name, "B15stand_in_shared"))
        symbols.shared_variables.push_back(without_red_zone(address, symbol.st_size));
}

static Symbols read_symbols(const link_map &module)
{
    const char *path = *module.l_name ? module.l_name : "/proc/self/exe";
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    const size_t size = lseek(descriptor, 0, SEEK_END);
    void *file = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (file == MAP_FAILED)
        misuse("cannot read the symbols of %s", path);
    close(descriptor);

    const auto *header = at<Elf64_Ehdr>(file, 0);
    const auto *sections = at<Elf64_Shdr>(file, header->e_shoff), *end = sections + header->e_shnum;
    const auto *table = std::find_if(sections, end, [](const Elf64_Shdr &s) { return s.sh_type == SHT_SYMTAB; });
    if (table == end)
        misuse("%s is stripped, so its __shared__ variables cannot be found", path);
    Symbols symbols;
    for (size_t offset = 0; offset < table->sh_size; offset += sizeof(Elf64_Sym)) {
        const auto *symbol = at<Elf64_Sym>(file, table->sh_offset + offset);
        add_symbol(symbols, *symbol, at<char>(file, sections[table->sh_link].sh_offset + symbol->st_name),
                   module.l_addr);
    }
    munmap(file, size);
    return symbols;
}

const Symbols &symbols_around(const void *function)
{
    static auto *by_module = new std::map<const link_map *, Symbols>;
    Dl_info info;
    link_map *module;
    if (!dladdr1(function, &info, reinterpret_cast<void **>(&module), RTLD_DL_LINKMAP))
        misuse("%p is not a kernel", function);
    if (!by_module->count(module))
        by_module->emplace(module, read_symbols(*module));
    return by_module->at(module);
}

std::string function_name(const void *function)
{
    const auto &functions = symbols_around(function).functions;
    const char *mangled = functions.count(function) ? functions.at(function).c_str() : "a kernel";
    char *readable = abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
    std::string name = readable ? readable : mangled;
    free(readable);
    return name;
}

} // namespace stand_in
