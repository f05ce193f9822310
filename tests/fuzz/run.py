"""Fuzzes the readers, one after another. LOCKSTEP_BUILD names a build with LOCKSTEP_FUZZ."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "program"))

import targets  # noqa: E402
from support import BUILD  # noqa: E402

# Comparisons show the fuzzer addresses, which differ from run to run.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-use_memmem=0", "-timeout=600"]
SANITIZERS = "intercept_tls_get_addr=0:allocator_may_return_null=1:quarantine_size_mb=32:malloc_context_size=6"


def lay_out(scratch, target):
    """A fresh folder for the target's command to work in."""
    files, scene = scratch / "files", scratch / "scene"
    if not files.exists():
        files.mkdir()
        targets.write_files(files)
    shutil.rmtree(scene, ignore_errors=True)
    shutil.copytree(files, scene)
    if target.trained:
        run = scratch / target.trained
        if not run.exists():
            words = shlex.split(targets.training(target.trained))
            subprocess.run([BUILD / "lockstep", *words, "--quiet"], cwd=scene, check=True)
            (scene / "run").rename(run)
            targets.make_repeatable(run, target.trained)
        for name in ["run", "twin"]:
            shutil.copytree(run, scene / name)
    return scene


def fuzz(name, target, scratch, options):
    scene = lay_out(scratch, target)
    corpus = (options.corpus or scratch / "corpus") / name
    corpus.mkdir(parents=True, exist_ok=True)
    first = targets.first_seed(scene / target.file)
    seeds = [first, *(seed(first) if callable(seed) else seed for seed in target.seeds)]
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    findings = BUILD / "findings"
    findings.mkdir(exist_ok=True)
    if options.seconds:
        length = [f"-max_total_time={options.seconds}", "-timeout=30"]
    else:
        length = [f"-runs={len(list(corpus.iterdir())) + options.runs}", *REPEATABLE]
    flags = [*length, f"-artifact_prefix={findings}/{name}-", "-close_fd_mask=3"]
    flags += [
        "-reload=0",
        "-len_control=0",
        "-mutate_depth=2",
        f"-max_len={2 * max(map(len, seeds)) + 512}",
        "-malloc_limit_mb=1024",
        "-print_final_stats=1",
        "-print_funcs=0",
    ]
    depth = "end" if options.to_end and not target.command.startswith("plan") else target.depth
    command = ["-ignore_remaining_args=1", depth, target.file, *shlex.split(target.command)]
    return subprocess.run(
        [BUILD / "lockstep-fuzz", *flags, *(options.input or [corpus]), *command],
        cwd=scene,
        env={"ASAN_OPTIONS": SANITIZERS, "UBSAN_OPTIONS": "print_stacktrace=1", "PATH": os.environ["PATH"]},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        check=False,
    )


def absolute(path):
    return Path(path).resolve()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the targets whose names match")
    parser.add_argument("--runs", type=int, default=100, help="changed inputs for each target; the same every time")
    parser.add_argument("--seconds", type=int, help="or go on for this long with each, by chance")
    parser.add_argument("--corpus", type=absolute, help="a folder that keeps the inputs which reached new code")
    parser.add_argument("--input", type=absolute, nargs="+", help="try just these files, such as findings")
    parser.add_argument("--to-end", action="store_true", help="also train on, or predict from, what was read")
    options = parser.parse_args()
    failed, tried = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, target in targets.all_targets().items():
            if not re.search(options.pattern, name):
                continue
            done = fuzz(name, target, Path(scratch), options)
            count = sum(map(int, re.findall(r"number_of_executed_units: (\d+)", done.stderr)))
            print(
                f"{name}: {count} inputs" + (f", FAILED\n{done.stderr[-6000:]}" if done.returncode else ""), flush=True
            )
            failed += [name] * bool(done.returncode)
            tried += count
    print(f"{tried} inputs; failed: {', '.join(failed) or 'none'}")
    return bool(failed) or not tried


if __name__ == "__main__":
    sys.exit(main())
