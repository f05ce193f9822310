"""Each recipe at its smallest, on generated data, with validations, an epoch's end and a test where it has one."""

from models import write_t5
from shop import write_shop
from stripes import records, write_cifar, write_folder
from support import prose
from tagged import write_features, write_words
from texts import write_task

IMAGES = "--preset tiny --steps 10 --eval-every 4 --width 2 --image-size 8 --val-frac 0.3"

# A recipe's runs take its variants in turn. @ is the data's folder.
EXPERIMENTS = {
    "char-lstm": ["--data @/text.txt --preset tiny --steps 24 --eval-every 5 --patience 0"],
    "bert4rec": ["--data @/shop --preset tiny --steps 14 --eval-every 4"],
    "kgat": ["--data @/shop --preset tiny --config @/kgat.yaml"],
    "lamp": [
        "--data @/words --preset tiny --steps 12 --eval-every 4 --batch 8",
        "--data @/numbers.txt --preset tiny --steps 12 --eval-every 5 --batch 8 --standardize",
    ],
    "simclr": [f"--data @/cifar --batch 6 {IMAGES}"],
    "moco": [f"--data @/pictures --batch 8 --queue-size 20 {IMAGES}"],
    "t5": [
        "--data @/task --preset tiny --steps 10 --eval-every 4 --batch 3 --generation-max-length 4",
        "--data @/task --model @/flan --optimizer adafactor --lr 0.01 --steps 10 --eval-every 3 --batch 4 --grain 2"
        " --generation-max-length 4",
    ],
}


def commands(program, recipe, data):
    return [
        [program, "train", recipe, *(word.replace("@", str(data)) for word in flags.split())]
        for flags in EXPERIMENTS[recipe]
    ]


def write_data(folder):
    folder.mkdir(parents=True)
    (folder / "text.txt").write_text(prose(4000))
    write_shop(folder / "shop", users=24, longest=12)
    (folder / "kgat.yaml").write_text("steps: 14\neval_every: 4\ntrain_batch_size: 128\ntopk: [3, 10]\n")
    write_words(folder / "words", 50)
    write_features(folder / "numbers.txt", 60, 1.5)
    write_cifar(folder / "cifar", 40, 6)
    (folder / "cifar" / "data_batch_2.bin").write_bytes(records(10, 3))
    write_folder(folder / "pictures", 48, classes=3, side=8)
    write_task(folder / "task", train=16, valid=3, test=2)
    write_t5(folder / "flan", flan=True)
