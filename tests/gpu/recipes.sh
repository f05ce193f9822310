# The recipes that the GPU check runs. A new one adds a line, and a function that writes its data to the path $1.
# Each line: recipe, its data, its workload in time_pytorch.py if any, the flags of that workload's sizes, and any
# that shrink the tiny preset further for --small.
recipes='
char-lstm|write_text|char-lstm|--hidden 256 --layers 3 --batch 768 --seq-len 64 --val-frac 0.02
bert4rec|write_histories|bert4rec|--batch 2048 --ft-ratio 0
kgat|write_graph|kgat|--batch 2048
lamp|write_vectors|lamp|--batch 32 --val-frac 0.02
simclr|write_images|simclr|--batch 64 --eval-every 0|--width 1 --image-size 2 --bn-group 2
moco|write_images||--batch 64 --eval-every 0|--width 1 --image-size 2 --bn-group 2
t5|write_texts|t5|--from-scratch --batch 4 --input-max-length 512 --generation-max-length 16 --optimizer adafactor --eval-every 0|--batch 3 --input-max-length 4 --generation-max-length 2 --beams 2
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

# write_interactions FILE USERS ROWS_OF_EACH ITEMS
write_interactions() {
    awk -v users="$2" -v rows="$3" -v items="$4" 'BEGIN {
        srand(1)
        print "user_id:token\titem_id:token\ttimestamp:float"
        for (n = 0; n < users * rows; n++)
            printf "%d\t%d\t%d\n", n % users, n < items ? n : rand() * rand() * items, n
    }' >"$1"
}

# Long histories, so that nearly every sample is as full as the peer's.
write_histories() {
    mkdir "$1"
    set -- "$1" 50 2000 1682
    [ -z "$small" ] || set -- "$1" 7 20 30
    write_interactions "$1/shop.inter" "$2" "$3" "$4"
}

# The sizes of MovieLens 100K and its graph. An epoch has 42 steps of interactions, the phase that the peer has.
write_graph() {
    mkdir "$1"
    set -- "$1" 943 110 1598 33000 91000
    [ -z "$small" ] || set -- "$1" 7 20 60 40 150
    write_interactions "$1/shop.inter" "$2" "$3" "$4"
    awk -v folder="$1" -v items="$4" -v others="$5" -v triples="$6" 'BEGIN {
        srand(1)
        print "item_id:token\tentity_id:token" >(folder "/shop.link")
        print "head_id:token\trelation_id:token\ttail_id:token" >(folder "/shop.kg")
        for (n = 0; n < items; n++)
            printf "%d\te%d\n", n, n >(folder "/shop.link")
        for (n = 0; n < triples; n++)
            printf "e%d\tr%d\tt%d\n", n % items, rand() * 24, n % others >(folder "/shop.kg")
    }'
}

# The shape of NUS-WIDE's rows, with two labels in each.
write_vectors() {
    set -- "$1" 2000 128 81
    [ -z "$small" ] || set -- "$1" 100 5 4
    awk -v rows="$2" -v features="$3" -v labels="$4" 'BEGIN {
        srand(1)
        print rows, features, labels
        for (; rows > 0; rows--) {
            first = int(rand() * (labels - 1))
            printf "%d,%d", first, first + 1 + rand() * (labels - 1 - first)
            for (f = 0; f < features; f++)
                printf " %d:%de-3", f, rand() * 2000 - 1000
            print ""
        }
    }' >"$1"
}

# Noise in CIFAR-10's format, with no zero byte, which some awks cannot print.
write_images() {
    mkdir "$1"
    set -- "$1" 300
    [ -z "$small" ] || set -- "$1" 4
    awk -v images="$2" 'BEGIN {
        srand(1)
        for (n = 0; n < images * 3073; n++)
            printf "%c", n % 3073 ? 1 + int(rand() * 255) : 1 + n % 2
    }' >"$1/data_batch_1.bin"
}

# Pairs that are long enough to be cut, and the sizes of t5-small with bytes for tokens.
write_texts() {
    mkdir "$1"
    echo '{"model_type": "t5", "decoder_start_token_id": 0}' >"$1/config.json"
    echo '{"tokenizer_class": "ByT5Tokenizer", "extra_ids": 0}' >"$1/tokenizer_config.json"
    set -- "$1" 400
    [ -z "$small" ] || set -- "$1" 20
    awk -v pairs="$2" 'BEGIN {
        srand(1)
        print "input,target"
        for (; pairs > 0; pairs--) {
            for (n = 0; n < 540; n++)
                printf "%c", n == 520 ? 44 : 97 + int(rand() * 26)
            print ""
        }
    }' >"$1/train.csv"
}
