# The checks that need nvcc but no GPU. .ci/run reads this file.

nvcc_13() {
    local nvcc
    for nvcc in nvcc /usr/local/cuda/bin/nvcc; do
        [[ $($nvcc --version 2>/dev/null) != *"release 13."* ]] || { command -v $nvcc && return; }
    done
    nvcc=$(scripts/environment cuda13) && echo "$nvcc/bin/nvcc"
}

# CUDA 12.9's cuobjdump reads the code of both versions.
inspect() {
    local tools
    tools=$(scripts/environment cuda12) && python3 tests/gpu/inspect_kernels.py "$tools/bin/cuobjdump" "$@"
}

# refuses TEXT COMMAND...    The command must exit 2 and say so.
refuses() {
    local text=$1 output status=0
    shift
    output=$(CUDA_VISIBLE_DEVICES='' "$@" 2>&1) || status=$?
    echo "$output"
    [[ $status = 2 && $output = *"$text"* ]]
}

starts_without_a_gpu() {
    CUDA_VISIBLE_DEVICES='' "$1" devices | grep '^gpu  *none'
    refuses 'no GPU to use' "$1" train char-lstm --data README.md --preset tiny --device cuda --out "$top/no-gpu"
}

cuda_13() {
    local nvcc elsewhere=$top/elsewhere
    nvcc=$(nvcc_13)
    CUDACXX=$nvcc make gpu-bundle BUILD="$top-cuda13" GPU_ARCHITECTURES= CMAKE_FLAGS=-DLOCKSTEP_MPI=OFF
    inspect "$top-cuda13/lockstep" 75 80 86 90 100 120
    starts_without_a_gpu "$top-cuda13/lockstep"
    rm -rf "$elsewhere"
    mkdir "$elsewhere"
    mv "$top-cuda13/gpu-bundle" "$elsewhere/moved bundle"
    cd "$elsewhere"
    refuses 'there is no GPU to use' sh "moved bundle/check"
    grep -q '^gpu  *none' gpu-report.md
    # As on a host with nothing but an older glibc: every library must come from the bundle.
    "moved bundle"/glibc/ld-* --library-path "moved bundle/glibc" --list "moved bundle/bin/unit-kernels" >libraries
    ! grep -v -e 'moved bundle/' -e vdso libraries
}

# First with an nvcc that does not work: the same folder must take it up once it does.
cuda_12() {
    local toolkit folder=$top-cuda12
    toolkit=$(scripts/environment cuda12)
    rm -f "$folder/CMakeCache.txt"
    CUDACXX=$toolkit/bin/nvcc CUDAHOSTCXX=false cmake -S . -B "$folder" --log-level=WARNING -DLOCKSTEP_MPI=OFF
    grep 'GPU architectures: none.*CUDAHOSTCXX' "$folder/summary.txt"
    CUDACXX=$toolkit/bin/nvcc CUDAHOSTCXX=g++ make BUILD="$folder" GPU_ARCHITECTURES=60,70
    grep -q 'GPU architectures: 60, 70.*CUDA 12' "$folder/summary.txt"
    inspect "$folder/lockstep" 60 70
    (cd tests/program && LOCKSTEP_BUILD=$folder python3 -m unittest test_exports)
    starts_without_a_gpu "$folder/lockstep"
}

inspection_can_fail() {
    local nvcc kind
    nvcc=$(nvcc_13)
    mkdir -p "$top"
    # Without the override, __launch_bounds__ would prevail over -maxrregcount.
    "$nvcc" -std=c++17 -Iinclude -Isrc -arch=sm_86 --use_fast_math -maxrregcount=64 \
        -Xptxas=--override-directive-values -w -c tests/gpu/forbidden.cu -o "$top/forbidden.o"
    if inspect "$top/forbidden.o" 86 90 2>"$top/findings"; then false; fi
    for kind in approximate flushing contractible tensor-core float-atomic spill; do
        grep -m 1 "^$kind:" "$top/findings"
    done
    grep -m 1 '^missing:.*sm_90' "$top/findings"
}

nccl_header() {
    local nvcc folder
    nvcc=$(nvcc_13)
    mkdir -p "$top"
    for folder in "${nvcc%/bin/nvcc}/include" /usr/include; do
        [ -e "$folder/nccl.h" ] || continue
        "$nvcc" -Isrc -I"$folder" --cudart=none tests/gpu/nccl_abi.c -o "$top/nccl-abi"
        "$top/nccl-abi"
        return
    done
    exit 77
}
