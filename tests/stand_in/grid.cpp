#include "grid.h"

#include <cfenv>
#include <cstring>
#include <numeric>

#include "block.h"
#include "memory.h"
#include "symbols.h"

namespace stand_in
{
namespace
{

constexpr size_t MOST_SHARED_BYTES = 48 << 10;

/* Between blocks every __shared__ variable holds garbage. So those that change are the running kernel's, even if a
 * function that it calls declares them. */
class SharedMemory
{
  public:
    explicit SharedMemory(const std::vector<Variable> &candidates) : unseen(candidates)
    {
        poison(unseen);
        for (const Variable &variable : unseen)
            garbage.resize(std::max(garbage.size(), variable.size + 1));
        fill_with_garbage(garbage.data(), garbage.size());
    }

    /* Returns the size of all that the kernel has ever written. */
    size_t find_written()
    {
        const auto written = std::partition(unseen.begin(), unseen.end(), [&](const Variable &variable) {
            return !memcmp(variable.bytes, garbage.data(), variable.size);
        });
        own.insert(own.end(), written, unseen.end());
        unseen.erase(written, unseen.end());
        return std::accumulate(own.begin(), own.end(), size_t{0},
                               [](size_t sum, const Variable &variable) { return sum + variable.size; });
    }

    void poison_written() const { poison(own); }

  private:
    static void poison(const std::vector<Variable> &variables)
    {
        for (const Variable &variable : variables)
            fill_with_garbage(variable.bytes, variable.size);
    }

    std::vector<Variable> own, unseen;
    std::vector<char> garbage = {0};
};

struct KnownKernel {
    std::string name;
    SharedMemory shared;
};

KnownKernel &look_up(const Kernel &kernel)
{
    static auto *known = new std::map<const void *, KnownKernel>;
    const void *function = reinterpret_cast<const void *>(kernel.function);
    if (!known->count(function))
        known->emplace(function,
                       KnownKernel{function_name(function), SharedMemory(symbols_around(function).shared_variables)});
    return known->at(function);
}

void run_blocks(const Launch &launch, const void *argument, KnownKernel &known)
{
    gridDim = launch.grid;
    blockDim = launch.block;
    std::vector<uint3> blocks;
    for (unsigned z = 0; z < gridDim.z; z++)
        for (unsigned y = 0; y < gridDim.y; y++)
            for (unsigned x = 0; x < gridDim.x; x++)
                blocks.push_back({x, y, z});
    arrange(blocks.begin(), blocks.end());
    for (const uint3 &index : blocks) {
        blockIdx = index;
        run_block(launch.kernel, argument, known.name.c_str());
        /* The search reads the variables of all kernels, which is too slow for every block. */
        if (&index == &blocks.front() || &index == &blocks.back())
            if (const size_t size = known.shared.find_written(); size > MOST_SHARED_BYTES)
                misuse("%s uses %zu bytes of shared memory, over the limit of 48 KiB", known.name.c_str(), size);
        known.shared.poison_written();
    }
}

} // namespace

void run_grid(const Launch &launch, Card &card)
{
    if (++card.kernels == card.failing_kernel) {
        card.sticky_error = cudaErrorLaunchFailure;
        return;
    }
    card.hung = card.kernels == card.hanging_kernel || card.hung;
    card.blocks += (uint64_t)launch.grid.x * launch.grid.y * launch.grid.z;
    KnownKernel &known = look_up(launch.kernel);
    alignas(64) uint64_t argument[4096 / 8];
    for (size_t i = 0; i < launch.argument.size(); i++) {
        argument[i] = launch.argument[i];
        const char *fault = translate_word(&argument[i], card);
        if (fault && launch.kernel.padding_is_zero)
            misuse("byte %zu of the argument of %s points to %s", 8 * i, known.name.c_str(), fault);
    }
    /* A card does not share the rounding and flushing modes of the host thread. */
    fenv_t host_environment;
    fegetenv(&host_environment);
    fesetenv(FE_DFL_ENV);
    run_blocks(launch, argument, known);
    fesetenv(&host_environment);
}

} // namespace stand_in
