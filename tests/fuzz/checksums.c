/* A changed input would fail its checksum or its length, and nothing behind them would be tried. */
#include <png.h>
#include <string.h>

#include "data/safetensors.h"
#include "fuzz.h"

static bool forges_fingerprints;
static uint64_t forged;

void make_believable(const char *path, uint8_t *bytes, size_t size)
{
    if (size < sizeof forged)
        return;
    forges_fingerprints = strstr(path, "attachment.bin");
    memcpy(&forged, bytes + size - sizeof forged, sizeof forged);

    /* In these seeds the header's length is 0, and it ends with a new line. */
    const uint8_t *header = bytes + sizeof(int64_t), *end = memchr(header, '\n', size - sizeof(int64_t));
    if (strstr(path, ".safetensors") && end && memcmp(bytes, &(int64_t){0}, sizeof(int64_t)) == 0)
        memcpy(bytes, &(int64_t){end + 1 - header}, sizeof(int64_t));
}

WRAP(uint64_t, ls_fingerprint, const void *bytes, size_t size, uint64_t so_far)
{
    const uint64_t hash = __real_ls_fingerprint(bytes, size, so_far);
    return forges_fingerprints ? forged : hash;
}

WRAP(ls_status, ls_safetensors_open_checked, ls_safetensors *file, const char *path)
{
    __real_ls_safetensors_open_checked(file, path);
    ls_safetensors_close(file);
    return ls_safetensors_open(file, path);
}

WRAP(void, png_read_info, png_structp png, png_infop info)
{
    png_set_crc_action(png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
    __real_png_read_info(png, info);
}
