# The PyTorch examples on the cards. Their bytes hold for one model of card, so they keep to that of the first.
# shellcheck disable=SC2086

# example RUN PROCESSES FLAGS...
example() {
    run=$1 launcher=''
    [ "$2" = 1 ] || launcher="-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=$2"
    shift 2
    on_card "$alike" limited env PYTHONPATH="$here/python${PYTHONPATH:+:$PYTHONPATH}" LOCKSTEP_BUILD="$here/bin" \
        python3 -B $launcher "$here/examples/$name.py" --out="$work/example-$name.$run" "$@"
}

resumed_like_whole() {
    example resumed 1 --epochs=2 && example resumed "$processes" &&
        limited cmp "$work/example-$name.whole/model.safetensors" "$work/example-$name.resumed/model.safetensors"
}

pytorch_examples() {
    if ! on_card "$first" limited python3 -c 'import torch; torch.ones(1).cuda()'; then
        say "Skipped: the examples, since python3 has no torch that can use this card ($(tail -n 1 "$work/err"))."
        return
    fi
    alike=$(echo "$usable" | awk '{ number = $1; $1 = "" } NR == 1 { model = $0 } $0 == model { print number }' | head -n 3)
    processes=$(echo "$alike" | wc -l)
    table 'Example, against an unbroken run on one card | Bytes'
    for script in "$here"/examples/*.py; do
        name=$(basename "$script" .py)
        if [ "$(seconds_left)" -lt 45 ]; then
            say "| $name | skipped: out of time |"
        elif example whole 1; then
            verdict "$name, stopped on 1 card and resumed on $processes" resumed_like_whole
        elif missing=$(grep -o "No module named .*" "$work/err" | grep -v lockstep); then
            say "| $name | skipped: $missing |"
        else
            verdict "$name on one card" false
        fi
    done
}
