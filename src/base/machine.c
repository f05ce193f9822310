#include "base/machine.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* The file's number at `place`; 0 if it is absent or is "max". */
static int64_t read_number(const char *folder, const char *name, int place)
{
    char path[PATH_MAX], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *at = fgets(line, sizeof line, file);
    fclose(file);
    int64_t number = 0;
    for (int i = 0; at && i <= place; i++)
        number = strtoll(at, &at, 0);
    return number;
}

static void limit_cpus(ls_limits *limits, int64_t quota, int64_t period)
{
    if (quota > 0 && period > 0) {
        limits->cpus = (int)ls_min(limits->cpus, ls_ceil_div(quota, period));
        limits->job_cpus = (int)ls_min(limits->job_cpus, ls_ceil_div(quota, period));
    }
}

static void limit_memory(ls_limits *limits, int64_t bytes)
{
    if (bytes > 0)
        limits->memory = ls_min(limits->memory, bytes);
}

void ls_apply_cgroups(ls_limits *limits, const char *membership, const char *mount)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return;
    char line[PATH_MAX], folder[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *path = line;
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":"); /* empty under v2 */
        if (!path)
            continue;
        path[strcspn(path, "\n")] = '\0';
        for (char *cut = path + strlen(path); cut; cut = strrchr(path, '/')) {
            *cut = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, path);
            limit_cpus(limits, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
            limit_cpus(limits, read_number(folder, "cpu.cfs_quota_us", 0), read_number(folder, "cpu.cfs_period_us", 0));
            limit_memory(limits, read_number(folder, "memory.max", 0));
            limit_memory(limits, read_number(folder, "memory.limit_in_bytes", 0));
        }
    }
    fclose(file);
}

ls_limits ls_machine_limits(void)
{
    cpu_set_t mask[8]; /* room for 8,192 CPUs */
    const bool known = sched_getaffinity(0, sizeof mask, mask) == 0;
    ls_limits limits = {.cpus = known ? CPU_COUNT_S(sizeof mask, mask) : 1,
                        .job_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN),
                        .memory = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
    ls_apply_cgroups(&limits, "/proc/self/cgroup", "/sys/fs/cgroup");
    limits.job_memory = limits.memory;
    static const int caps[] = {RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < LS_COUNT(caps); i++) {
        struct rlimit cap;
        if (getrlimit(caps[i], &cap) == 0 && cap.rlim_cur < (rlim_t)limits.memory)
            limits.memory = (int64_t)cap.rlim_cur;
    }
    return limits;
}

/* getrusage would count the peak of the program that started this one. */
double ls_peak_mib(void)
{
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return 0;
    char line[256];
    int64_t kib = 0;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtoll(line + 6, NULL, 10);
    fclose(file);
    return (double)kib / 1024;
}

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double ls_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double ls_cpu_seconds(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

bool ls_has_nvidia_card(const char *pci_folder)
{
    enum { NVIDIA = 0x10DE, DISPLAY_CONTROLLER = 3 };
    bool found = false;
    DIR *devices = opendir(pci_folder);
    for (const struct dirent *entry; devices && !found && (entry = readdir(devices));) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%s", pci_folder, entry->d_name);
        found =
            read_number(folder, "vendor", 0) == NVIDIA && read_number(folder, "class", 0) >> 16 == DISPLAY_CONTROLLER;
    }
    if (devices)
        closedir(devices);
    return found;
}
