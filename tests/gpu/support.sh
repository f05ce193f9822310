# What the parts of the GPU check are built from: the report, the time limits, and the bundle's programs.
started=$(date +%s)
deadline=$started
failures=0

say() {
    printf '%s\n' "$@" | tee -a "$report"
}

quote() {
    say '' '```' "$1" '```'
}

# part TITLE SECONDS    Time that a part leaves passes to the next.
part() {
    deadline=$((deadline + $2))
    say '' "## $1" ''
}

table() {
    say "| $1 |" "|$(echo "$1|" | sed 's/[^|]//g; s/|/---|/g')"
}

seconds_left() {
    echo $((deadline - $(date +%s)))
}

# Runs a command until the part's deadline at most, into $work/out and $work/err.
limited() {
    left=$(seconds_left)
    : >"$work/out"
    status=124
    if [ "$left" -gt 0 ]; then
        timeout --foreground -k 2 "$left" "$@" >"$work/out" 2>"$work/err" </dev/null
        status=$?
    else
        : >"$work/err"
    fi
    [ $status != 124 ] && [ $status != 137 ] || echo "It did not finish in the time that this part has." >>"$work/err"
    return $status
}

# The bundle's glibc serves only where the host's is too old, since the host's driver may need a newer one.
choose_loader() {
    loader=''
    "$here/bin/lockstep" --version >/dev/null 2>&1 || loader=$(echo "$here"/glibc/ld-*)
}

program() {
    program=$here/bin/$1
    shift
    if [ -n "$loader" ]; then
        limited "$loader" --library-path "$here/glibc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$program" "$@"
    else
        limited "$program" "$@"
    fi
}

# on_card NUMBERS COMMAND...    Shows a command only those of the visible cards.
on_card() (
    if [ -n "${CUDA_VISIBLE_DEVICES:-}" ]; then
        CUDA_VISIBLE_DEVICES=$(echo "$CUDA_VISIBLE_DEVICES" | cut -d, -f"$(echo "$1" | awk '{ print $1 + 1 }' | paste -sd,)")
    else
        CUDA_VISIBLE_DEVICES=$(echo "$1" | paste -sd,)
    fi
    export CUDA_VISIBLE_DEVICES
    shift
    "$@"
)

# keep_output WHAT    Puts the last command's last words at the end of the report.
keep_output() {
    printf '\n%s:\n\n```\n%s\n```\n' "$1" "$(tail -qn 20 "$work/out" "$work/err")" >>"$work/details"
}

fail() {
    failures=$((failures + 1))
    keep_output "$1"
}

# verdict WHAT COMMAND...    A row of a table of comparisons.
verdict() {
    what=$1
    shift
    if "$@"; then
        say "| $what | identical |"
    else
        fail "$what"
        say "| $what | **FAILED** |"
    fi
}

# A number from the last command's JSON.
figure() {
    sed -n "s/.*\"$1\": *\([-+.0-9eE]*\).*/\1/p" "$work/out"
}

calculate() {
    awk "BEGIN { printf \"%.2f\", $1 }"
}

# NVIDIA's libraries are too large to bundle. A host often has them off the loader's path, in a toolkit or with PyTorch.
find_libraries() {
    # shellcheck disable=SC2046
    for folder in "$here/bin" "${CUDA_HOME:-/usr/local/cuda}/lib64" /opt/cuda/lib64 "${CONDA_PREFIX:-/usr}/lib" \
        $(timeout 5 python3 -c 'import nvidia; print(*(p + "/*/lib" for p in nvidia.__path__))' 2>/dev/null); do
        for library in "$@"; do
            [ ! -e "$folder/$library" ] || echo "$folder/$library"
        done
    done
}
