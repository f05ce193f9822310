/* Reading a machine's limits, and placing work within them. */
#include "engine/placement.h"
#include "support.h"

#define GIB (1024 * LS_MIB)

static const ls_limits machine = {.cpus = 8, .job_cpus = 16, .memory = 64 * GIB};

typedef struct mock_file {
    const char *path, *text;
} mock_file;

/* The file "self" stands for /proc/self/cgroup. The list ends with {0}. */
static void expect_limits(const mock_file *files, ls_limits expected)
{
    const ls_path mount = scratch_path();
    for (; files->path; files++) {
        const ls_path path = ls_path_join(mount.text, files->path);
        assert_ok(ls_make_folders(ls_path_parent(path.text).text));
        FILE *file = fopen(path.text, "w");
        assert_non_null(file);
        fprintf(file, "%s\n", files->text);
        fclose(file);
    }
    ls_limits limits = machine;
    ls_apply_cgroups(&limits, ls_path_join(mount.text, "self").text, mount.text);
    assert_int_equal(limits.cpus, expected.cpus);
    assert_int_equal(limits.job_cpus, expected.job_cpus);
    assert_int_equal(limits.memory, expected.memory);
}

static void cgroups_v2_and_their_ancestors(void **state)
{
    static const mock_file files[] = {{"self", "0::/jobs/mine"},
                                      {"jobs/mine/cpu.max", "250000 100000"},
                                      {"jobs/mine/memory.max", "max"},
                                      {"jobs/cpu.max", "400000 100000"},
                                      {"jobs/memory.max", "1073741824"},
                                      {"jobs/other/cpu.max", "100000 100000"},
                                      {0}};
    expect_limits(files, (ls_limits){3, 3, GIB});
}

static void cgroups_v1_and_their_ancestors(void **state)
{
    static const mock_file files[] = {{"self", "5:memory:/jobs/mine\n4:cpu,cpuacct:/jobs/mine\n1:name=systemd:/"},
                                      {"memory/jobs/mine/memory.limit_in_bytes", "2147483648"},
                                      {"memory/memory.limit_in_bytes", "9223372036854771712"},
                                      {"cpu,cpuacct/jobs/mine/cpu.cfs_quota_us", "-1"},
                                      {"cpu,cpuacct/jobs/mine/cpu.cfs_period_us", "100000"},
                                      {"cpu,cpuacct/jobs/cpu.cfs_quota_us", "600000"},
                                      {"cpu,cpuacct/jobs/cpu.cfs_period_us", "50000"},
                                      {0}};
    expect_limits(files, (ls_limits){machine.cpus, 12, 2 * GIB});
}

static void a_container_has_its_cgroup_at_the_root(void **state)
{
    static const mock_file files[] = {{"self", "0::/hidden/from/view"}, {"cpu.max", "50000 100000"}, {0}};
    expect_limits(files, (ls_limits){1, 1, machine.memory});
}

static void absent_or_unlimited_cgroups_change_nothing(void **state)
{
    expect_limits((mock_file[]){{0}}, machine);
    expect_limits((mock_file[]){{"self", "nonsense\n0::/"}, {"cpu.max", "max 100000"}, {0}}, machine);
}

typedef struct situation {
    const char *settings;
    int64_t grains, spare_mib; /* the memory that is left for tapes; 0 for plenty */
    int rank, ranks;
} situation;

/* A grain is 4 samples, and takes 4 MiB. */
static ls_status place(ls_placement *out, situation s)
{
    const ls_demand demand = {s.grains, 4, .data_bytes = LS_MIB, .fixed_bytes = 10 * LS_MIB, .grain_bytes = 4 * LS_MIB};
    const ls_transport group = {.rank = s.rank, .size = s.ranks ? s.ranks : 1, .local_size = 1};
    ls_limits limits = machine;
    if (s.spare_mib)
        limits.memory = demand.data_bytes + demand.fixed_bytes + s.spare_mib * LS_MIB;
    ls_settings *settings = settings_from(NULL, s.settings);
    const ls_status status = ls_place(out, settings, &group, limits, demand);
    ls_settings_free(settings);
    return status;
}

static ls_placement expect_crew(situation s, int workers, int threads)
{
    ls_placement placement;
    assert_ok(place(&placement, s));
    assert_int_equal(placement.workers, workers);
    assert_int_equal(placement.threads, threads);
    return placement;
}

static void each_core_with_a_grain_is_a_worker_and_the_rest_are_threads(void **state)
{
    assert_true(expect_crew((situation){"", 100}, 8, 1).spin);
    expect_crew((situation){"", 3}, 3, 2);
    expect_crew((situation){"", 1}, 1, 8);
    expect_crew((situation){"", 8, .ranks = 4}, 2, 4);
}

static void the_user_may_choose(void **state)
{
    expect_crew((situation){"threads=4", 100}, 2, 4);
    expect_crew((situation){"workers=2", 100}, 2, 4);
    assert_false(expect_crew((situation){"workers=16", 3}, 16, 1).spin);
    assert_int_equal(expect_crew((situation){"micro-batch=11", 100}, 8, 1).micro_grains, 2);
    assert_int_equal(expect_crew((situation){"micro-batch=1", 100}, 8, 1).micro_grains, 1);
}

static void ranks_share_out_the_workers(void **state)
{
    expect_crew((situation){"workers=5", 100, .rank = 0, .ranks = 2}, 2, 4);
    expect_crew((situation){"workers=5", 100, .rank = 1, .ranks = 2}, 3, 2);
}

static void automatic_choices_fit_in_memory(void **state)
{
    expect_crew((situation){"", 100, .spare_mib = 9}, 2, 4);
    for (int64_t spare = 4; spare < 400; spare += 7) {
        ls_placement p;
        assert_ok(place(&p, (situation){"", 1000, spare}));
        assert_in_range(p.workers * p.micro_grains * 4, 4, spare);
    }
}

static void choices_that_cannot_fit_are_refused(void **state)
{
    static const situation cramped[] = {{"", 100, 3}, {"workers=3", 100, 9}, {"workers=1 micro-batch=12", 100, 9}};
    FOR_EACH (s, cramped) {
        assert_int_equal(place(&(ls_placement){0}, *s), LS_BAD_INPUT);
        assert_error_mentions("raise --memory");
    }
    expect_crew((situation){"workers=16 micro-batch=400", 2, 9}, 16, 1); /* idle workers hold nothing */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cgroups_v2_and_their_ancestors),
        cmocka_unit_test(cgroups_v1_and_their_ancestors),
        cmocka_unit_test(a_container_has_its_cgroup_at_the_root),
        cmocka_unit_test(absent_or_unlimited_cgroups_change_nothing),
        cmocka_unit_test(each_core_with_a_grain_is_a_worker_and_the_rest_are_threads),
        cmocka_unit_test(the_user_may_choose),
        cmocka_unit_test(ranks_share_out_the_workers),
        cmocka_unit_test(automatic_choices_fit_in_memory),
        cmocka_unit_test(choices_that_cannot_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
