# The parts of the GPU check. `cards` lists the usable cards, and `models` the first card of each model.
# shellcheck disable=SC2086

# each_recipe FUNCTION    Calls it with recipe, workload, sizes and tiny set.
each_recipe() {
    while IFS='|' read -r recipe write_data workload sizes smaller; do
        [ -n "$recipe" ] || continue
        [ -e "$work/$recipe.data" ] || $write_data "$work/$recipe.data"
        tiny="--preset tiny ${small:+$smaller}"
        [ -z "$small" ] || sizes=$tiny
        $1
    done <<END
$recipes
END
}

# train RUN DEVICE FLAGS...
train() {
    run=$1 device=$2
    shift 2
    case " $* " in *" --from-scratch "*) set -- --model "$work/$recipe.data" "$@" ;; esac
    program lockstep train "$recipe" --data "$work/$recipe.data" --out "$work/$recipe.$run" --device "$device" \
        --json --exchange-timeout 30 "$@"
}

same() {
    program lockstep diff "$work/$recipe.$1" "$work/$recipe.$2"
}

op_suite() {
    table 'Every kernel against its definition | Bytes'
    for card in $models; do
        verdict "cuda:$card" on_card "$card" program unit-kernels --only-cards
    done
}

# like_cpu RUN DEVICE FLAGS...
like_cpu() {
    name=$1 place=$2
    shift 2
    train "$name-$place" "$place" "$@" && same "$name-cpu" "$name-$place"
}

resumed_like_cpu() {
    train resumed cpu "$@" --stop-after $((tiny_steps * 2 / 5)) && train resumed cuda "$@" && same tiny-cpu resumed
}

# reference RUN FLAGS...
reference() {
    name=$1
    shift
    train "$name-cpu" cpu "$@" && return
    fail "$recipe on the CPU"
    say "| $recipe on the CPU, with $* | **FAILED** |"
    return 1
}

tiny_runs() {
    set -- $tiny --steps $tiny_steps
    reference tiny "$@" || return
    for card in $models; do
        verdict "$recipe, tiny, $tiny_steps steps on cuda:$card" like_cpu tiny "cuda:$card" "$@"
    done
    verdict "$recipe, tiny, stopped on the CPU and resumed with --device cuda" resumed_like_cpu "$@"
}

large_runs() {
    reference large $sizes --steps 3 || return
    for card in $models; do
        verdict "$recipe, $sizes, 3 steps on cuda:$card" like_cpu large "cuda:$card" $sizes --steps 3
    done
}

kernel_times() {
    on_card $first program bench-gpu-kernels ${small:+--small} libcublas.so.13 libcublas.so.12 \
        $(find_libraries libcublas.so.13 libcublas.so.12) || fail "The kernels' benchmark"
    say "$(cat "$work/out")"
}

# Sets no_pytorch to the reason, if there is one.
find_pytorch() {
    no_pytorch=''
    if [ -n "$small" ]; then
        no_pytorch='the sizes here are not those of its workloads'
    elif [ ! -e "$here/peers/time_pytorch.py" ]; then
        no_pytorch='there was no ../shared/peers/time_pytorch.py when this bundle was made'
    elif on_card $first limited python3 -c 'import torch; torch.ones(1).cuda()
print("PyTorch", torch.__version__, "with cuDNN", torch.backends.cudnn.version())'; then
        say "$(cat "$work/out")." ''
    else
        no_pytorch="python3 has no torch that can use this card ($(tail -n 1 "$work/err"))"
    fi
    [ -z "$no_pytorch" ] || say "Skipped: PyTorch, since $no_pytorch." ''
}

step_times() {
    if ! train cards-1 "cuda:$first" $sizes --steps $timed_steps; then
        fail "$recipe, timed"
        say "| $recipe | **FAILED** | | | | |"
        return
    fi
    ours=$(figure step_seconds)
    echo "$ours" >"$work/$recipe.seconds"
    row="| $recipe | $(calculate "1000 * $ours") |"
    for precision in float32 tf32; do
        if [ -n "$no_pytorch" ] || [ -z "$workload" ]; then
            row="$row - | - |"
        elif on_card $first limited python3 -B "$here/pytorch_step.py" "$here/peers" "$workload" $precision; then
            theirs=$(tail -n 1 "$work/out")
            row="$row $(calculate "1000 * $theirs") | $(calculate "$theirs / $ours") |"
        else
            keep_output "PyTorch's $workload in $precision"
            row="$row skipped: see Details | - |"
        fi
    done
    say "$row"
}

# All the cards come first, in case the time runs out. Each row names its route, since a run can do without NCCL.
scaling() {
    [ -e "$work/$recipe.seconds" ] || return
    alone=$(cat "$work/$recipe.seconds") count=$card_count
    while [ $count -gt 1 ]; do
        if [ $count != "$card_count" ] && [ "$(seconds_left)" -lt 25 ]; then
            say "| $recipe | $count | - | - | skipped: out of time | |"
        elif train "cards-$count" "cuda:$(echo $cards | cut -d' ' -f1-$count | tr ' ' ,)" --workers "$count" $sizes \
            --steps $timed_steps &&
            ours=$(figure step_seconds) && route=$(sed -n 's/^Sums: *//p' "$work/err") && same cards-1 "cards-$count"; then
            say "| $recipe | $count | $(calculate "1000 * $ours") | $(calculate "$alone / $ours") | identical | $route |"
        else
            fail "$recipe on $count cards"
            say "| $recipe | $count | - | - | **FAILED** | |"
        fi
        count=$((count - 1))
    done
    say "| $recipe | 1 | $(calculate "1000 * $alone") | 1.00 | the reference | |"
}
