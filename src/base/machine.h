/* What this process may use of the machine, and what it has used. */
#pragma once

#include "base/common.h"

typedef struct ls_limits {
    int cpus;       /* the smaller of the affinity mask and the cgroup quota */
    int job_cpus;   /* the smaller of the machine's CPUs and the quota: what local ranks have between them */
    int64_t memory; /* the least of job_memory, `ulimit -v` and `ulimit -d` */
    int64_t
        job_memory; /* the smaller of the machine's memory and the cgroup limit: what local ranks have between them */
} ls_limits;

ls_limits ls_machine_limits(void);

/* Lowers `limits` to those of the cgroups that the file `membership` names, v1 or v2, and of their ancestors. */
void ls_apply_cgroups(ls_limits *limits, const char *membership, const char *mount);

/* Whether a folder like /sys/bus/pci/devices shows one, with or without its driver. */
bool ls_has_nvidia_card(const char *pci_folder);

double ls_peak_mib(void);
double ls_now(void);
/* The time that all of this process's threads have had on a core. */
double ls_cpu_seconds(void);
