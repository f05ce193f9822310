"""What is fuzzed: for each reader a file, the command that reads it, and the files around it."""

import gzip
import json
import re
import struct
import subprocess
from dataclasses import dataclass

import models
import shop
import stripes
import tagged
import texts
from image_files import GREY, PALETTE, chunk, idx, noise, png
from jpeg_files import grey_jpeg
from support import BUILD, prose

USING = "--workers 1 --cores 1 --memory 200M"
RECIPES = {
    "char-lstm": "--data text.txt --seq-len 4 --hidden 4",
    "bert4rec": "--data shop",
    "kgat": "--data shop",
    "lamp": "--data words",
    "simclr": "--data images --image-size 8 --val-frac 0.4",
    "t5": "--data pairs.jsonl --generation-max-length 3",
}
REPORTED = ["metrics.jsonl", "timing.jsonl", "run.json"]
QUESTIONS = {
    "char-lstm": "--prompt the --max-length 3",
    "bert4rec": "--user u4",
    "kgat": "--user u4",
    "lamp": "--data words/test_inputs.txt",
    "simclr": "--data images/class0/000.png",
    "t5": "--prompt cat",
}


@dataclass
class Target:
    file: str  # which each input replaces; it is the first seed
    command: str
    depth: str = "model"  # see harness.c
    seeds: tuple = ()  # contents, or functions of the first
    trained: str = ""  # the recipe of the run in the folder `run`, if there is one


def training(recipe, flags=None):
    quick = f"--batch {2 if recipe == 'simclr' else 1} --steps 2 --eval-every 1 --log-every 1"
    return f"train {recipe} --preset tiny {USING} {quick} {flags or RECIPES[recipe]} --out run"


def planning(recipe):
    """It writes nothing and starts nothing, whatever flags follow."""
    return f"plan {recipe} --preset tiny {USING} --config least.yaml {RECIPES.get(recipe, '')}"


def tuning(model):
    return training("t5").replace("--preset tiny", f"--model {model}")


def data(file, recipe, flags=None, *seeds):
    return Target(file, training(recipe, flags), seeds=seeds)


def of_run(file, recipe, command=None, depth="end", seeds=()):
    return Target(file, command or f"predict run {USING} {QUESTIONS[recipe]}", depth, seeds, recipe)


def flag_seeds(recipe):
    """Every setting that --help lists, by itself and with some kinds of value."""
    listing = subprocess.run(
        [BUILD / "lockstep", "train", recipe, "--help"], capture_output=True, text=True, check=True
    )
    names = sorted(set(re.findall(r"--[a-z][\w-]+", listing.stdout)))
    return [f"{name}\n{value}" for name in names for value in ["1", "a,b"]]


RECBOLE = """\
# RecBole's keys
model: KGAT
USER_ID_FIELD: user_id
field_separator: "\\t"
load_col: {inter: [user_id, item_id, timestamp], kg: [head_id, relation_id, tail_id], link: [item_id, entity_id],
  item: [item_id, year, genre]}
val_interval: {year: "[3,inf);(0,1]"}
user_inter_num_interval: "[2,inf)"
rm_dup_inter: first
eval_args:
  split: {RS: [8, 1, 1]}
  group_by: none
  order: RO
  mode: uni10
metrics: [Recall, NDCG]
topk: [5, 10]
valid_metric: NDCG@10
clip_grad_norm: {max_norm: 5, norm_type: 2}
train_neg_sample_args: {distribution: uniform, sample_num: 1}
gpu_id: '0,1'
stopping_step: ~
"""
TRAINER = """
--evaluation_strategy steps --eval_steps 5 --metric_for_best_model avr --greater_is_better true --save_strategy steps
--save_steps 5 --load_best_model_at_end --gradient_accumulation_steps 2 --per_device_train_batch_size 1 --adafactor true
--warmup_ratio 0.1 --lr_scheduler_type cosine --do_train --do_eval --do_predict --report_to none --added_tokens ['<a>']
"""
LANES = {"of": "worker", "count": 2, "number": [0, 1], "data": [0, 1e-3], "compute": [0.1, 0.3], "waiting": [0.2, 0]}
TIMING = [
    {"step": 0, "device": "cpu", "ranks": 1, "workers": 2, "threads": 1, "startup_seconds": 1.0, "best": "lowest"},
    {"step": 1, "choice": "Two workers.", "workers": 2, "shares": "Even.", "warning": "One is slow."},
    {"step": 2, "steps": 2, "elapsed": 2.0, "saving": 0.1, "step_seconds": 0.4, "compute": 0.2, "end": "finished"}
    | {"samples_per_second": 5.0, "lanes": LANES | {"work": [0.5, 0.5]}},
]
ARFF = """\
% comment
@relation 'pets: -C -2'
@attribute id integer
@attribute 'a\\tb' real
@attribute kind {x,'y z',w}
@attribute note string
@attribute cat {0,1}
@attribute dog {0,1}
@data
1,0.5,x,'hi',0,1
2,?,'y z',?,1,0,{2}
{0 3,1 2e3,2 w,4 1}
4,1,x,a,1,1
"""
SHEET = "Pets\n\nid,size,kind,cat,dog\n1,0.5,x,0,1\n2,NA,y,TRUE,0\n3,2e3,x,yes,no\n4,1,y,1,1\n"
RATINGS = "user,item,rating,date\n" + "".join(f"u{n % 2},i{n},4,2024-01-1{n} 10:00:00+01:00\n" for n in range(9))
CFG = """\
[model]
name = unified.finetune
[bert]
location = t5-base
[special_tokens]
less = ' <'
[arg_paths]
wikitq = task.cfg
; 100%%
"""
WRONG_IDS = [lambda good, at=at: good[:at] + b"\0\0\0\x7f" + good[at + 4 :] for at in range(0, 480, 28)]
COMMIT = "0" * 40
TOKEN = {"content": "<new>", "id": len(models.PIECES) + models.SENTINELS}
FILES = {
    "flags": "",
    "least.yaml": "batch: 2\n",
    "shop/shop.item": "item_id:token\tyear:float\tgenre:token_seq\n" + "".join(f"i{n}\t{n}\ta b\n" for n in range(40)),
    "cache/models--a--b/refs/main": COMMIT,
    "text.txt": prose(120),
    "recbole.yaml": RECBOLE,
    "config.conf": "# comment\n--batch_size=4\n--lr 0.1 ; why\n[part]\ntemperature: '0.5'\n--unlabelled\n",
    "t5.cfg": CFG,
    "task.cfg": "[seq2seq]\ntable_truncation_max_length: 64\n",
    "ratings.csv": RATINGS,
    "arff/pets.arff": ARFF,
    "mulan/pets.arff": ARFF,
    "mulan/pets.xml": '<?xml version="1.0"?>\n<labels><label name="cat"><label name="dog"/></label></labels>\n',
    "sheet/train.csv": SHEET,
    "sheet/test.csv": SHEET,
    "extreme/pets_trSplit.txt": "1 2\n2 3\n3 4\n",
    "extreme/pets_tstSplit.txt": "4 1\n",
    "vectors/train_inputs.txt": "0.5 1\n2 -1e3\n1 1\n",
    "vectors/train_labels.txt": "A b\nb\nÉ\n",
    "words/train_inputs.json": '{"inputs": "words", "keep_case": false, "max_seq_len": 9}',
    "images/class0/photo.jpg": grey_jpeg(8, 16, 3, orientation=6),
    "cifar/data_batch_1.bin": stripes.records(2, 1),
    "cifar/batches.meta.txt": "".join(f"class {n}\n" for n in range(10)),
    "cifar100/train.bin": (b"\0" + stripes.records(1, 1)) * 2,
    "idx/train-images-idx3-ubyte": idx(noise(48), 3, 4, 4),
    "idx/train-labels-idx1-ubyte": idx([0, 1, 1], 3),
    "list.json": json.dumps([{"id": n, "input": "a b", "Target": n / 2} for n in range(3)], indent=1),
    "model/added_tokens.json": json.dumps({TOKEN["content"]: TOKEN["id"]}),
    "model/tokenizer.json": json.dumps({"added_tokens": [TOKEN]}),
}


def write_files(folder):
    shop.write_shop(folder / "shop", users=6, longest=7)
    tagged.write_words(folder / "words", 10)
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    tagged.write_features(folder / "extreme/pets_data.txt", 4, 0.5)
    stripes.write_folder(folder / "images", 4, classes=2, side=4)
    for ending in ["jsonl", "csv", "tsv"]:
        texts.write_pairs(folder / f"pairs.{ending}", texts.pairs(3))
    texts.write_wikitq(folder / "wikitq", 4, 0, 0, rows=[9])
    texts.write_table(folder / "table.csv", texts.table(3))
    (folder / "table.tsv").unlink()
    least = {"d_model": 2, "d_kv": 2, "num_heads": 1, "d_ff": 2, "num_layers": 1}
    models.write_t5(folder / "model", pieces=True, flan=True, dtype="F16", **least)
    models.write_t5(folder / "cache/models--a--b/snapshots" / COMMIT, **least)
    models.write_t5(folder / "shards", shards=2, dtype="BF16", **least)


def make_repeatable(run, recipe):
    """Replaces the files that are never the same twice."""
    (run / "timing.jsonl").write_text("".join(json.dumps(line) + "\n" for line in TIMING))
    (run / "data-path.txt").write_text(RECIPES[recipe].split()[1] + "\n")


def all_targets():
    resuming = training("char-lstm").replace("--steps 2", "--steps 3")
    dates = ["Jan 31, 2024", "31.01.2024 1:02 PM", "2024-01-31T10:00:00.5Z", "1.7e9"]
    palette = png(3, 3, noise(9, below=2), PALETTE, 1, True, chunk(b"PLTE", bytes(6)) + chunk(b"tRNS", b"\1"))
    return {
        **{f"flags-{r}": Target("flags", planning(r), seeds=flag_seeds(r)) for r in RECIPES},
        "yaml": Target("recbole.yaml", planning("") + " --data shop --config-files recbole.yaml"),
        "flag-file": Target("config.conf", planning("simclr") + " --config-files config.conf"),
        "trainer-flags": Target("flags", planning("t5"), seeds=["\n".join(TRAINER.split())]),
        "cfg": Target("t5.cfg", "plan t5 --cfg t5.cfg", "settings"),
        "text": data("text.txt", "char-lstm", None, "\ufeff" + "".join(map(chr, range(0x400, 0x520))), "ab\r\n" * 32),
        "inter": data(
            "shop/shop.inter", "bert4rec", None, "".join(f"{n % 2}::{n}::4::97830076{n}\n" for n in range(9))
        ),
        "ratings": data(
            "ratings.csv",
            "bert4rec",
            """--data ratings.csv --val-interval "{'rating': '[3,5]'}" --rm-dup-inter last""",
            *(re.sub("2024.*", f'"{date}"', RATINGS) for date in dates),
        ),
        "item": data("shop/shop.item", "bert4rec", """--data shop --load-items --val-interval "{'year': '[1,99]'}" """),
        "kg": data("shop/shop.kg", "kgat"),
        "link": data("shop/shop.link", "kgat"),
        "arff": data("arff/pets.arff", "lamp", "--data arff"),
        "mulan": data("mulan/pets.xml", "lamp", "--data mulan"),
        "csv": data(
            "sheet/train.csv",
            "lamp",
            "--data sheet --labels cat..dog",
            SHEET.replace(",", ";").replace(".", ","),
            '"size" "cat" "dog"\n"1" 2 0 1\n"2" 3 1 0\n"3" 4 1 1\n',
        ),
        "csv-test": data("sheet/test.csv", "lamp", "--data sheet --labels cat,d*"),
        "extreme": data("extreme/pets_data.txt", "lamp", "--data extreme/pets_data.txt"),
        "row-numbers": data("extreme/pets_trSplit.txt", "lamp", "--data extreme/pets_data.txt"),
        "words": data("words/train_inputs.txt", "lamp"),
        "words-note": data("words/train_inputs.json", "lamp"),
        "vectors": data("vectors/train_inputs.txt", "lamp", "--data vectors"),
        "labels": data("vectors/train_labels.txt", "lamp", "--data vectors"),
        "png": data("images/class0/000.png", "simclr", "--data images", palette, png(40, 17, noise(680), GREY, 16)),
        "jpeg": data("images/class0/photo.jpg", "simclr", None, grey_jpeg(8, 8, 4), grey_jpeg(64, 64, scans=2)),
        "cifar": data("cifar/data_batch_1.bin", "simclr", "--data cifar", gzip.compress(bytes(2 * 3073), mtime=0)),
        "cifar-100": data("cifar100/train.bin", "simclr", "--data cifar100/train.bin"),
        "class-names": data("cifar/batches.meta.txt", "simclr", "--data cifar"),
        "idx": data(
            "idx/train-images-idx3-ubyte", "simclr", "--data idx", gzip.compress(idx(noise(36), 3, 2, 2, 3), mtime=0)
        ),
        "idx-labels": data("idx/train-labels-idx1-ubyte", "simclr", "--data idx"),
        "json-lines": Target(
            "pairs.jsonl", tuning("model"), seeds=['{"input": "<new> É<extra_id_0></s>", "target": 1}\n' * 3]
        ),
        "json-list": data("list.json", "t5", "--data list.json"),
        "pairs-csv": data("pairs.csv", "t5", "--data pairs.csv", 'input\ttarget\n"So," he\t"a\n""b"\nc\td\n'),
        "questions": data("wikitq/data/random-split-1-train.tsv", "t5", "--data wikitq --table-max-length 99"),
        "table-tsv": data("wikitq/csv/200-csv/0.tsv", "t5", "--data wikitq --table-max-length 99"),
        "table-csv": of_run("table.csv", "t5", "predict run --prompt who --table table.csv", "model", ["a;b;\n1;2;\n"]),
        **{
            name: Target(f"model/{name}", tuning("model"))
            for name in ["config.json", "tokenizer_config.json", "tokenizer.json", "added_tokens.json", "spiece.model"]
        },
        "pretrained": Target("model/model.safetensors", tuning("model")),
        "cache": Target("cache/models--a--b/refs/main", tuning("a/b")),
        "shard-index": Target("shards/model.safetensors.index.json", tuning("shards")),
        **{f"record-{r}": of_run("run/run.json", r, depth="model") for r in RECIPES},
        **{f"assets-{r}": of_run("run/assets.json", r) for r in RECIPES},
        **{f"attachment-{r}": of_run("run/attachment.bin", r, seeds=WRONG_IDS) for r in ["bert4rec", "kgat"]},
        "weights": of_run("run/model.safetensors", "lamp", f"eval run {USING} --data words"),
        "checkpoint": of_run("run/checkpoints/step-00000002.safetensors", "char-lstm", resuming, "run"),
        "record-resume": of_run("run/run.json", "char-lstm", resuming, "run"),
        "published": of_run("run/published.json", "t5", training("t5") + " --seed 1 --overwrite --stop-after 0", "run"),
        "log-resume": of_run("run/metrics.jsonl", "char-lstm", resuming, "run"),
        "log-eval": of_run("run/metrics.jsonl", "lamp", f"eval run {USING} --data words --weights last"),
        "log-verify": of_run("run/metrics.jsonl", "char-lstm", f"verify run {USING} --from 0"),
        "data-path": of_run("run/data-path.txt", "lamp", f"eval run {USING}", "model"),
        "classes": of_run("run/assets.json", "simclr", f"eval run {USING} --data images", "model"),
        "answers": of_run("wikitq/data/random-split-1-train.tsv", "t5", f"eval run {USING} --data wikitq"),
        "log-diff": of_run("run/metrics.jsonl", "lamp", "diff run twin"),
        "record-diff": of_run("run/run.json", "lamp", "diff run twin"),
        **{f"report-{name}": of_run(f"run/{name}", "lamp", "report run twin --out -") for name in REPORTED},
        "prompts": of_run("text.txt", "char-lstm", f"predict run {USING} --max-length 2 --data text.txt"),
        "typed-prompts": of_run("text.txt", "char-lstm", f"predict run {USING} --max-length 2 --json"),
        "new-rows": of_run("words/test_inputs.txt", "lamp"),
        "history": of_run("flags", "bert4rec", f"predict run {USING} --user u4 --out -", seeds=["--items\ni1,i2"]),
    }


def first_seed(path):
    """A safetensors file in the form that checksums.c mends."""
    content = path.read_bytes()
    if path.suffix != ".safetensors":
        return content
    end = 8 + struct.unpack_from("<Q", content)[0]
    return bytes(8) + content[8:end] + b"\n" + content[end:]
