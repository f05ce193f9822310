/* Finding the cards, and saying why there are none or why one will not do. */
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "backends/cuda/gpu.h"
#include "base/machine.h"

enum { TOOLKIT = CUDART_VERSION / 1000, OLDEST_DRIVER = TOOLKIT >= 13 ? 580 : 525 };

static void explain_absence(ls_cards *cards, cudaError_t error)
{
    char *text = cards->absence;
    const size_t size = sizeof cards->absence;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (error == cudaErrorInsufficientDriver && driver)
        snprintf(text, size,
                 "NVIDIA's driver here serves CUDA %d.%d, and this build is for CUDA %d; update the driver to %d or "
                 "later%s",
                 driver / 1000, driver % 1000 / 10, TOOLKIT, OLDEST_DRIVER,
                 driver >= 12000 ? ", or run `make clean` and `make` with CUDA 12's nvcc on the PATH" : "");
    else if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary)
        snprintf(text, size,
                 "NVIDIA's driver is not installed%s; for a GPU, install version %d or later, and start a container "
                 "with `--gpus all`",
                 error == cudaErrorStubLibrary ? " (the library path leads to CUDA's stub)" : "", OLDEST_DRIVER);
    else if (visible && (error == cudaErrorNoDevice || error == cudaErrorInvalidDevice || error == cudaSuccess))
        snprintf(
            text, size,
            "CUDA_VISIBLE_DEVICES=\"%.100s\" shows no card; unset it, or list numbers from `nvidia-smi -L`, each once",
            visible);
    else if (error == cudaErrorNoDevice || error == cudaSuccess)
        snprintf(text, size, "NVIDIA's driver finds no card; see what `nvidia-smi` says");
    else
        snprintf(text, size,
                 "CUDA does not start: %s (error %d); see what `nvidia-smi` says, and reboot after a driver update",
                 cudaGetErrorString(error), (int)error);
    const bool hidden_on_purpose = visible && (!*visible || *visible == '-');
    cards->installed = !hidden_on_purpose && ls_has_nvidia_card(LS_PCI_FOLDER);
}

void ls_find_cards(ls_cards *cards)
{
    *cards = (ls_cards){.installed = true};
    /* By default a kernel is loaded at its first launch, which may wait for an exchange that waits for that launch. */
    setenv("CUDA_MODULE_LOADING", "EAGER", false);
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    for (int i = 0; error == cudaSuccess && i < ls_min(count, LS_MAX_CARDS); i++) {
        struct cudaDeviceProp found;
        error = cudaGetDeviceProperties(&found, i);
        if (error != cudaSuccess)
            break;
        ls_card *card = &cards->at[cards->count++];
        *card = (ls_card){i,
                          "",
                          found.major,
                          found.minor,
                          found.multiProcessorCount,
                          (int64_t)found.totalGlobalMem,
                          XXH3_64bits(found.uuid.bytes, sizeof found.uuid.bytes) | 1};
        snprintf(card->name, sizeof card->name, "%s", found.name);
    }
    if (!cards->count)
        explain_absence(cards, error);
    cudaGetLastError();
}

ls_status ls_card_check(const ls_card *card, int64_t *free_bytes)
{
    size_t available = 0, total;
    cudaError_t error = cudaSetDevice(card->number);
    if (error == cudaSuccess)
        error = cudaMemGetInfo(&available, &total);
    if (error == cudaSuccess)
        error = ls_cuda_probe();
    cudaGetLastError();
    *free_bytes = (int64_t)available;
    const int capability = 10 * card->major + card->minor;
    switch (error) {
    case cudaSuccess:
        return LS_OK;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
        if (capability < 60)
            return LS_FAIL(LS_BAD_INPUT, "its compute capability is %d.%d, and lockstep needs 6.0 (Pascal) or later",
                           card->major, card->minor);
        if (capability < 75 && TOOLKIT >= 13)
            return LS_FAIL(LS_BAD_INPUT,
                           "its compute capability, %d.%d, is too old for CUDA %d; run `make clean` and `make` with "
                           "CUDA 12's nvcc on the PATH",
                           card->major, card->minor, TOOLKIT);
        return LS_FAIL(LS_BAD_INPUT,
                       "this build has no code for its compute capability; run `make GPU_ARCHITECTURES=%d`",
                       capability);
    case cudaErrorUnsupportedPtxVersion:
        return LS_FAIL(LS_BAD_INPUT,
                       "the driver is too old to compile this build's code for it; update the driver, or "
                       "run `make GPU_ARCHITECTURES=%d`",
                       capability);
    case cudaErrorDevicesUnavailable:
        return LS_FAIL(LS_BAD_INPUT,
                       "another job holds it in exclusive mode; wait for that job, which `nvidia-smi` shows");
    case cudaErrorMemoryAllocation:
        return LS_FAIL(LS_BAD_INPUT, "other jobs fill its memory; wait for them, which `nvidia-smi` shows");
    default:
        return LS_FAIL(LS_BAD_INPUT, "%s (CUDA error %d); see what `nvidia-smi` says", cudaGetErrorString(error),
                       (int)error);
    }
}
