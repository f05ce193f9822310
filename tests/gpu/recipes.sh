# The recipes that the GPU check runs. A new one adds a line, and a function that writes its data to the path $1.
# Each line: recipe, its data, its workload in time_pytorch.py, and the flags of that workload's sizes.
recipes='
char-lstm|write_text|char-lstm|--hidden 256 --layers 3 --batch 768 --seq-len 64 --val-frac 0.02
'

# Words over 65 characters, counting the space and the line's end.
write_text() {
    size=1000000
    [ -z "$small" ] || size=30000
    awk -v size=$size 'BEGIN {
        srand(1)
        for (w = 0; w < 500; w++)
            for (n = 2 + w % 7; n > 0; n--)
                word[w] = word[w] sprintf("%c", 48 + int(rand() * 63))
        for (; size > 0; size -= length(next_word) + 1) {
            next_word = word[int(rand() * rand() * 500)]
            printf "%s%s", next_word, rand() < 0.1 ? "\n" : " "
        }
    }' >"$1"
}
