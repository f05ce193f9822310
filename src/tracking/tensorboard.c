/* TensorBoard's event file: framed protocol buffers. A run has one, which each resume appends to. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/shell.h"
#include "tracking/tracker.h"

/* A field's number and wire type. */
enum {
    WALL_TIME = 0x09,
    STEP = 0x10,
    FILE_VERSION = 0x1A,
    SUMMARY = 0x2A,
    VALUE = 0x0A,
    TAG = 0x0A,
    SIMPLE_VALUE = 0x15
};
enum { HEADER_BYTES = 12, CHECKSUM_BYTES = 4, STEP_AT = 10, MOST_BYTES = 1 << 16, MOST_TAG_BYTES = 160 };

typedef struct event_file {
    ls_path path;
    int descriptor;
    int64_t bytes, reached; /* of its whole records, and their last step or -1 */
} event_file;

typedef struct message {
    size_t size;
    uint8_t bytes[MOST_BYTES];
} message;

static uint32_t checksum(const void *bytes, size_t size)
{
    uint32_t crc = ~0U;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78U : 0); /* Castagnoli's, not zlib's */
    }
    return (~crc >> 15 | ~crc << 17) + 0xA282EAD8U;
}

static void put(message *m, const void *bytes, size_t size)
{
    memcpy(m->bytes + m->size, bytes, size);
    m->size += size;
}

static void put_varint(message *m, uint8_t field, uint64_t value)
{
    m->bytes[m->size++] = field;
    for (; value >= 128; value >>= 7)
        m->bytes[m->size++] = (uint8_t)(value | 128);
    m->bytes[m->size++] = (uint8_t)value;
}

static ls_status refuse(const event_file *f)
{
    return LS_FAIL(LS_FAILED, "cannot write %s: %s; choose another --logging-dir", f->path.text, strerror(errno));
}

static ls_status append_event(event_file *f, int64_t step, uint8_t field, const void *content, size_t size)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const double wall_time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    message m = {.size = HEADER_BYTES};
    m.bytes[m.size++] = WALL_TIME;
    put(&m, &wall_time, sizeof wall_time);
    put_varint(&m, STEP, (uint64_t)step);
    put_varint(&m, field, size);
    put(&m, content, size);
    const uint64_t length = m.size - HEADER_BYTES;
    put(&m, &(uint32_t){checksum(m.bytes + HEADER_BYTES, length)}, CHECKSUM_BYTES);
    memcpy(m.bytes, &length, sizeof length);
    memcpy(m.bytes + sizeof length, &(uint32_t){checksum(&length, sizeof length)}, CHECKSUM_BYTES);
    for (size_t done = 0; done < m.size;) {
        const ssize_t written = pwrite(f->descriptor, m.bytes + done, m.size - done, f->bytes + (int64_t)done);
        if (written < 0)
            return refuse(f);
        done += (size_t)written;
    }
    f->bytes += (int64_t)m.size;
    return LS_OK;
}

/* Passes one record, unless the file ends or a power cut has torn it. */
static bool pass_event(event_file *f)
{
    uint8_t bytes[MOST_BYTES];
    uint64_t length;
    if (pread(f->descriptor, &length, sizeof length, f->bytes) != sizeof length || length <= STEP_AT ||
        length > MOST_BYTES - CHECKSUM_BYTES)
        return false;
    const ssize_t size = (ssize_t)length + CHECKSUM_BYTES;
    if (pread(f->descriptor, bytes, (size_t)size, f->bytes + HEADER_BYTES) != size ||
        memcmp(bytes + length, &(uint32_t){checksum(bytes, length)}, CHECKSUM_BYTES) != 0)
        return false;
    int64_t step = 0;
    for (size_t i = 0; i < 8 && STEP_AT + i < length && (!i || bytes[STEP_AT + i - 1] >= 128); i++)
        step |= (int64_t)(bytes[STEP_AT + i] & 127) << 7 * i;
    f->reached = f->bytes ? step : -1; /* the first has only the version */
    f->bytes += HEADER_BYTES + size;
    return true;
}

static ls_status open_file(void *self, const ls_tracked_run *run, const char *id)
{
    static const char version[] = "brain.Event:2";
    event_file *f = self;
    const char *chosen = ls_text(run->settings, "logging-dir");
    const ls_path usual = ls_path_join(run->folder, "tensorboard"),
                  folder = ls_path_join(chosen ? chosen : usual.text, id);
    *f = (event_file){ls_path_join(folder.text, "events.out.tfevents.lockstep"), .descriptor = -1, .reached = -1};
    if (ls_make_folders(folder.text) != LS_OK)
        return LS_FAIL(LS_FAILED, "%s; choose another --logging-dir", ls_error());
    f->descriptor = open(f->path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    while (f->descriptor >= 0 && pass_event(f))
        continue;
    if (f->descriptor < 0 || ftruncate(f->descriptor, f->bytes) != 0)
        return refuse(f);
    if (!f->bytes)
        LS_TRY(append_event(f, 0, FILE_VERSION, version, strlen(version)));
    char line[PATH_MAX + 64];
    snprintf(line, sizeof line, "Curves:  tensorboard --logdir %s", ls_shell_word(chosen ? chosen : usual.text).text);
    run->say(run->listener, line);
    return LS_OK;
}

static ls_status write_figures(void *self, int64_t step, json_t *figures)
{
    event_file *f = self;
    if (step <= f->reached)
        return LS_OK;
    message summary = {0};
    const char *tag;
    json_t *figure;
    json_object_foreach (figures, tag, figure) {
        const size_t length = strnlen(tag, MOST_TAG_BYTES);
        if (summary.size > MOST_BYTES / 2)
            return LS_FAIL(LS_FAILED, "a step has too many scores for one event");
        put_varint(&summary, VALUE, (length < 128 ? 2 : 3) + length + 1 + sizeof(float));
        put_varint(&summary, TAG, length);
        put(&summary, tag, length);
        summary.bytes[summary.size++] = SIMPLE_VALUE;
        put(&summary, &(float){(float)json_number_value(figure)}, sizeof(float));
    }
    return append_event(f, step, SUMMARY, summary.bytes, summary.size);
}

static void close_file(void *self)
{
    const event_file *f = self;
    if (f->descriptor >= 0)
        close(f->descriptor);
}

const ls_tracker ls_tensorboard = {"tensorboard", sizeof(event_file), open_file, write_figures, .close = close_file};
