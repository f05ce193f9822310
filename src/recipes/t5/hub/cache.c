#include "recipes/t5/hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "recipes/t5/hub/remote.h"

#define MAIN "refs/main"

void t5_cache_open(t5_cache *out, const char *root, const char *model)
{
    char name[256], *commit = NULL;
    const size_t owner = strcspn(model, "/");
    snprintf(name, sizeof name, "models--%.*s%s%s", (int)owner, model, model[owner] ? "--" : "",
             model[owner] ? model + owner + 1 : "");
    *out =
        (t5_cache){.folder = ls_path_join(root, name), .locks = ls_path_join(ls_path_join(root, ".locks").text, name)};
    snprintf(out->model, sizeof out->model, "%s", model);
    size_t size;
    if (ls_read_whole(&commit, &size, ls_path_join(out->folder.text, MAIN).text, sizeof out->commit - 1) != LS_OK)
        return;
    commit[strcspn(commit, "\r\n")] = '\0';
    snprintf(out->commit, sizeof out->commit, "%s", t5_is_hash(commit) ? commit : "");
    free(commit);
}

static ls_path path_in(const t5_cache *cache, const char *part, const char *file)
{
    return ls_path_join(ls_path_join(ls_path_join(cache->folder.text, part).text, cache->commit).text, file);
}

ls_path t5_cache_path(const t5_cache *cache, const char *file)
{
    return path_in(cache, "snapshots", file);
}

bool t5_cache_knows_absent(const t5_cache *cache, const char *file)
{
    return ls_exists(path_in(cache, ".no_exist", file).text);
}

static ls_status cannot_write(const char *path)
{
    return LS_FAIL(LS_BAD_INPUT, "cannot write %s: %s; HF_HUB_CACHE can name another place for the cache", path,
                   strerror(errno));
}

static int create(const char *path)
{
    return ls_make_folders(ls_path_parent(path).text) == LS_OK ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
}

/* As huggingface_hub, goes on without on a file system that has no locks. */
static ls_status lock(int *out, const t5_cache *cache, const char *key, const char *file, const ls_settings *settings)
{
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%s.lock", key);
    const ls_path path = ls_path_join(cache->locks.text, name);
    if ((*out = create(path.text)) < 0)
        return cannot_write(path.text);
    if (flock(*out, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return LS_OK;
    if (settings)
        ls_say(settings, "Waiting for another process, which is downloading %s of %s", file, cache->model);
    while (flock(*out, LOCK_EX) != 0 && errno == EINTR)
        continue;
    return LS_OK;
}

ls_status t5_cache_update(t5_cache *cache, const char *file)
{
    t5_remote remote;
    LS_TRY(t5_remote_find(&remote, cache->model, "main", file));
    if (!*remote.commit)
        return LS_FAIL(LS_BAD_INPUT, "--model %s has no %s", cache->model, file);
    if (strcmp(cache->commit, remote.commit) == 0)
        return LS_OK;
    snprintf(cache->commit, sizeof cache->commit, "%s", remote.commit);
    const ls_path path = ls_path_join(cache->folder.text, MAIN);
    int held;
    LS_TRY(lock(&held, cache, "main", NULL, NULL));
    ls_status status = ls_make_folders(ls_path_parent(path.text).text);
    if (status == LS_OK)
        status = ls_write_whole(path.text, cache->commit, strlen(cache->commit));
    close(held);
    return status;
}

/* Writers without a lock put the same bytes in the same places, and either one may rename the result. */
static ls_status download(const t5_remote *remote, const char *blob, const ls_settings *settings)
{
    ls_path partial;
    snprintf(partial.text, sizeof partial.text, "%s.incomplete", blob);
    const int descriptor = create(partial.text);
    if (descriptor < 0)
        return cannot_write(partial.text);
    ls_status status = t5_remote_fetch(remote, descriptor, settings);
    if (status == LS_OK && (fsync(descriptor) != 0 || rename(partial.text, blob) != 0) && !ls_exists(blob))
        status = cannot_write(blob);
    close(descriptor);
    return status;
}

/* Where there are no links, huggingface_hub too keeps the file itself in the snapshot. */
static ls_status point(const char *pointer, const char *blob, const char *etag)
{
    if (ls_make_folders(ls_path_parent(pointer).text) != LS_OK)
        return cannot_write(pointer);
    unlink(pointer); /* a link to a blob that is gone */
    if (symlink(ls_path_join("../../blobs", etag).text, pointer) != 0 && errno != EEXIST && rename(blob, pointer) != 0)
        return cannot_write(pointer);
    return LS_OK;
}

ls_status t5_cache_fetch(const t5_cache *cache, const char *file, const ls_settings *settings)
{
    t5_remote remote;
    LS_TRY(t5_remote_find(&remote, cache->model, cache->commit, file));
    if (!remote.exists) {
        /* The note only saves asking again, and needs the hub's own word. */
        const int note = *remote.commit ? create(path_in(cache, ".no_exist", file).text) : -1;
        if (note >= 0)
            close(note);
        return LS_OK;
    }
    const ls_path pointer = t5_cache_path(cache, file);
    const ls_path blob = ls_path_join(ls_path_join(cache->folder.text, "blobs").text, remote.etag);
    int held;
    LS_TRY(lock(&held, cache, remote.etag, file, settings));
    ls_status status = ls_exists(pointer.text) || ls_exists(blob.text) ? LS_OK : download(&remote, blob.text, settings);
    if (status == LS_OK && !ls_exists(pointer.text))
        status = point(pointer.text, blob.text, remote.etag);
    close(held);
    return status;
}
