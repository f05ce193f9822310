"""Input that is past each limit of docs/limits.md. The tests check the refusals, and the benchmark times them."""

import gzip
import json
import os
import resource
import shlex
import shutil
import struct
import subprocess
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from image_files import chunk, idx, png_start
from jpeg_files import grey_jpeg
from models import write_pickle, write_t5
from support import BUILD, EMULATOR

MIB, GIB = 1 << 20, 1 << 30
STORED = Path(__file__).parent / "stored"
# A sanitizer or an emulator reserves far more addresses than the cap.
CAPPED = not os.environ.get("LOCKSTEP_SLOW_BUILD") and not EMULATOR


def pipe(path):
    os.mkfifo(path)


def endless(path):
    path.symlink_to("/dev/zero")


def vast(start="", size=64 * GIB):
    """Zeros that take no room on the disk, after enough to pass for text."""

    def make(path):
        path.write_bytes(start.encode() if isinstance(start, str) else start)
        os.truncate(path, size)

    return make


def later(content):
    """For what is costly to make."""
    return lambda path: write(path, content())


def copy_of(run):
    return lambda path: shutil.copytree(STORED / run, path)


def model(**config):
    def make(path):
        write_t5(path)
        (path / "config.json").write_text(json.dumps(json.loads((path / "config.json").read_text()) | config))

    return make


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if callable(content):
        content(path)
    elif content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def maze(path):
    """Each folder has two links to the next."""
    for depth in range(30):
        folder = path.with_name(path.name + "a" * depth)
        folder.mkdir()
        for name in "xy" * (depth < 29):
            (folder / name).symlink_to(f"../{folder.name}a")


def gzip_bomb(start=b""):
    """16 GiB of zeros, as members that follow one another."""
    return later(lambda: gzip.compress(start) + gzip.compress(bytes(4 * MIB)) * 4096)


def wide(path):
    with path.open("w") as file:
        file.writelines(f"@attribute {n} real\n" for n in range(70_000))
        file.writelines(["@attribute a real\n" * 4096] * 4096)


def zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", b"(" * 4 * MIB)


def png_bomb(side):
    return png_start(side, side) + chunk(b"IDAT", zlib.compress(bytes(MIB))) + chunk(b"IEND")


@dataclass
class Case:
    name: str
    command: str
    files: dict
    phrases: list
    needs_cap: bool = False  # since only the memory bounds this input
    program: str = "lockstep"
    writer: str = "cat /dev/zero"  # of its stdin

    def prepare(self, folder):
        for name, content in self.files.items():
            write(folder / name, content)

    def run(self, folder):
        with subprocess.Popen(self.writer, shell=True, stdout=subprocess.PIPE) as writer:
            return subprocess.run(
                [*EMULATOR * (self.program == "lockstep"), BUILD / self.program, *shlex.split(self.command)],
                cwd=folder,
                env={**os.environ, "HF_HUB_OFFLINE": "1"},
                stdin=writer.stdout,
                capture_output=True,
                errors="replace",
                timeout=600,
                check=False,
                preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))) if CAPPED else None,
            )


def settings():
    config = "train char-lstm --config c.yaml"
    aliases = "a: &a [x, x]\n" + "".join(f"k{n}: &a [*a, *a, *a, *a]\n" for n in range(40))
    cfg = "train t5 --cfg a.cfg"
    tokens = later(lambda: f"added_tokens: {[f't{n}' for n in range(65537)]}")
    return [
        Case("config: size", config, {"c.yaml": vast("lr: 1\n")}, ["c.yaml", "over 1 MiB"]),
        Case("config: endless", config, {"c.yaml": endless}, ["c.yaml", "over 1 MiB"]),
        Case("config: depth", config, {"c.yaml": "lr: " + "[" * 1_000_000}, ["c.yaml, line 1", "8 deep"]),
        Case("config: aliases", config, {"c.yaml": aliases}, ["c.yaml, line 2", "write the value out"]),
        Case("config: files", f"train --config-files '{'c ' * 60_000}'", {"c": "lr: 1"}, ["16 configuration files"]),
        Case("flag: depth", f"train bert4rec --topk {'[' * 100_000}", {}, ["--topk"]),
        Case("flag: words", f"train t5 --report-to {'none ' * 300} wandb", {}, ["--report-to", "1022 bytes"]),
        Case("cfg: lines", cfg, {"a.cfg": "#\n" * 5000}, ["a.cfg, line 4097", "4096 lines"]),
        Case("cfg: value", cfg, {"a.cfg": "[a]\nb = " + "c" * 4097}, ["a.cfg, line 2", "4096 bytes"]),
        Case("cfg: endless", cfg, {"a.cfg": endless}, ["a.cfg is a binary file"]),
        Case("added tokens", f"{T5} --config c.yaml", {**PAIRS, "c.yaml": tokens}, ["65536 tokens at most"]),
    ]


def text():
    train = "train char-lstm --data a"
    alphabet = later(lambda: "".join(map(chr, range(0x10000, 0x20000))))
    return [
        Case("text: alphabet", train, {"a": alphabet}, ["a, line 1", "65535 distinct"]),
        Case("text: size", train, {"a": vast("text\n" * 1000)}, ["a ", "memory", "take a part"], needs_cap=True),
        Case("text: endless", train, {"a": endless}, ["a, line 1", "NUL"]),
        Case("text: folders", train, {"a/" * 66 + "a": "text"}, ["64 folders deep"]),
        Case("text: links", train, {"a": maze}, ["over 1000 ways"]),
        Case("prompts: endless", "predict run", {"run": copy_of("format-1")}, ["stdin, line 1", "1 MiB"]),
    ]


def interactions():
    train, header = "train bert4rec --data a.csv", "user,item,time\n"
    piped, start = "train bert4rec --data /dev/stdin", f"printf '{header}'"
    graph = {"a.csv": header + "a,b,1\n", "a.link": "item_id,entity_id\nb,e\n"}
    return [
        Case("table: row", train, {"a.csv": header + "a" * 5 * MIB}, ["a.csv, line 2", "1 MiB"]),
        Case("table: cells", train, {"a.csv": header + "a," * 70_000}, ["a.csv, line 2", "65536 cells"]),
        Case("table: quote", train, {"a.csv": header + '"' + "a,b,1\n" * MIB}, ["a.csv, line 2", "not closed"]),
        Case("table: title", train, {"a.csv": "title\n" * 21 + graph["a.csv"]}, ["a.csv, line 1", "no columns"]),
        Case("table: id", train, {"a.csv": header + "a" * 1025 + ",b,1"}, ["a.csv, line 2", "1024 bytes"]),
        Case("table: zeros", train, {"a.csv": vast(header + "a,b,1\n" * 1000)}, ["a.csv, line 1002", "NUL"]),
        Case("table: endless", train, {"a.csv": endless}, ["a.csv is a binary file"]),
        *(
            Case(
                f"table: endless {name}", piped, {}, ["/dev/stdin, line", "no usable row"], writer=f"{start}; yes {row}"
            )
            for name, row in {"blanks": "''", "headers": header, "gaps": "a,,1"}.items()
        ),
        Case("graph: pipe", "train kgat --data a.csv", {**graph, "a.kg": pipe}, ["a.kg is a pipe"]),
    ]


def labelled_rows():
    train, arff = "train lamp --data a", "@relation a\n@attribute x real\n@attribute y {0,1}\n@data\n"
    names = later(lambda: "".join(f"@attribute {n}{'a' * MIB} real\n" for n in range(64)) + arff)
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(20))
    laughs = f'<!DOCTYPE a [<!ENTITY e0 "ha ha ha ha">{laughs}]>\n<label name="&e20;"/>'

    def mulan(name, xml, *phrases):
        return Case(f"XML: {name}", train, {"a/a.arff": arff, "a/a.xml": xml}, ["a.xml", *phrases])

    def extreme(name, content, *phrases, flags="", **options):
        return Case(f"extreme: {name}", f"{train} {flags}", {"a/a.txt": content}, list(phrases), **options)

    rows = "0 1:0.5\n" * 40
    return [
        Case("ARFF: line", train, {"a/a.arff": later(lambda: arff + "1" * 65 * MIB)} | LABEL, ["line 5", "64 MiB"]),
        Case("ARFF: attributes", train, {"a/a.arff": wide}, ["a.arff, line 16777217", "16777216 columns"]),
        Case("ARFF: names", train, {"a/a.arff": names} | LABEL, ["a.arff", "64 MiB"]),
        Case("ARFF: index", train, {"a/a.arff": arff + "{999999999999 1}"} | LABEL, ["line 5", "past the last"]),
        Case("ARFF: endless", train, {"a": endless}, ["a is a pipe or a device"]),
        mulan("depth", "<label name='y'>" * 100_000, "line 1", "1000 deep"),
        mulan("entities", laughs, "line 2", "write the names out"),
        mulan("size", vast("<labels>"), "256 MiB"),
        mulan("pipe", pipe, "is a pipe"),
        extreme("rows", f"500000001 2 2\n{rows}", "a.txt, line 1", "500000000"),
        extreme("labels", f"40 2 1048577\n{rows}", "a.txt, line 1", "1048576"),
        extreme("features", f"40 16777217 2\n{rows}", "a.txt has 16777217 features", "16777216"),
        extreme("index", "1 2 2\n0 99999999999:1\n", "a.txt, line 2", "past the last"),
        extreme("too many to attend", f"40 2 1048576\n{rows}", "labels", "4096"),
        extreme("too wide to hold", f"40 1000000 2\n{rows}", "MiB of memory, ", needs_cap=True),
        extreme("too wide to scale", f"40 16777216 2\n{rows}", "features at most", flags="--standardize"),
        Case("CSV: pipe", train, {"a/train.csv": "x,y\n1,0\n", "a/test.csv": pipe}, ["test.csv is a pipe"]),
        Case("words: pipe", train, {"a/train_inputs.txt": "a", "a/train_labels.txt": pipe}, ["labels.txt is a pipe"]),
    ]


def images():
    train, batch, digits = "train simclr --data a", "a/data_batch_1.bin", "a/train-images-idx3-ubyte"
    return [
        Case("PNG: pixels", train, {"a/a.png": png_bomb(14143)}, ["a.png is too large", "200 million"]),
        Case("PNG: side", train, {"a/a.png": png_start(65501, 1) + chunk(b"IDAT")}, ["a.png is too large", "65500"]),
        Case("PNG: endless", train, {"a/a.png": endless}, ["a.png is not a file"]),
        Case("JPEG: pixels", train, {"a/a.jpg": grey_jpeg(65500, 65500, scans=1)}, ["a.jpg is too large"]),
        Case("JPEG: scans", train, {"a/a.jpg": grey_jpeg(14000, 14000, scans=501)}, ["a.jpg has more than 500 scans"]),
        Case("CIFAR: size", train, {batch: vast()}, [batch, "does not fit in the memory"], needs_cap=True),
        Case("CIFAR: gzip", train, {batch + ".gz": gzip_bomb()}, [batch, "200 times"]),
        Case("CIFAR: endless", train, {batch: endless}, [batch, "is a pipe or a device"]),
        Case("IDX: gzip", train, {digits + ".gz": gzip_bomb(idx([], 1 << 24, 32, 32))}, [digits, "200 times"]),
        Case("IDX: count", train, {digits: idx([], 2**32 - 1, 9999, 9999)}, [digits, "is truncated"]),
        Case("IDX: side", train, {digits: idx([], 1, 65501, 1)}, [digits, "65500"]),
        Case("images: links", train, {"a": maze}, ["over 1000 ways"]),
        Case("images: folders", train, {"a/" * 66 + "a.png": ""}, ["64 folders deep"]),
    ]


def pairs():
    train, question = "train t5 --preset tiny --data", {"q.tsv": "utterance\tcontext\ttargetValue\nwho\tt.csv\t1\n"}
    cells = later(lambda: ("1," * 999 + "1\n") * 4195)
    return [
        Case("JSON Lines: depth", T5, {"a.jsonl": '{"a":' * 100_000}, ["a.jsonl, line 1", "depth"]),
        Case("JSON Lines: line", T5, {"a.jsonl": later(lambda: "{" * 65 * MIB)}, ["a.jsonl, line 1", "64 MiB"]),
        Case("JSON list: size", f"{train} a.json", {"a.json": vast("[\n" + " " * 5000)}, ["a.json", "512 MiB"], True),
        Case("pairs: pipe", f"{train} train.csv", {"train.csv": pipe}, ["train.csv is a pipe"]),
        Case("question's table: cells", f"{train} q.tsv", question | {"t.csv": cells}, ["line 4195", "4194304 cells"]),
        Case("question's table: size", f"{train} q.tsv", question | {"t.csv": vast()}, ["t.csv", "1024 MiB"]),
        Case("question's table: pipe", f"{train} q.tsv", question | {"t.csv": pipe}, ["t.csv is a pipe"]),
    ]


def pretrained():
    def case(name, files, *phrases, **config):
        files = {**PAIRS, "m": model(**config), **{f"m/{file}": content for file, content in files.items()}}
        return Case(f"model: {name}", "train t5 --model m --data a.jsonl", files, list(phrases))

    weights, index = "model.safetensors", json.dumps({"weight_map": {n: f"s{n}" for n in range(513)}})
    tokens = later(lambda: json.dumps({f"t{n}": 259 + n for n in range(65537)}))
    return [
        case("config", {"config.json": vast("{")}, "config.json must be a file of at most"),
        case("endless tokenizer", {"tokenizer.json": endless}, "tokenizer.json must be a file of at most"),
        case("depth", {"config.json": "[" * MIB}, "config.json is damaged at line 1", "depth"),
        case("blocks", {}, "num_layers must be a whole number from 1 to 128", num_layers=129),
        case("width", {}, "d_model must be a whole number from 1 to 16777216", d_model=2**24 + 1),
        case("sizes beyond its weights", {}, "shared.weight", d_model=2**24, vocab_size=2**24),
        case("tokens", {"added_tokens.json": tokens}, "65536 is the most"),
        case("shards", {weights: None, f"{weights}.index.json": index}, "index.json", "512 shards"),
        case("header", {weights: vast(struct.pack("<Q", 100_000_001))}, f"{weights} is not a safetensors file"),
        case("pipe", {weights: pipe}, f"{weights} is a pipe"),
    ]


def json_values():
    def case(name, command, files):
        return Case(f"JSON values: {name}", command, files, [name, "so many JSON values"], needs_cap=True)

    def header(content):
        return struct.pack("<Q", len(content)) + content.encode()

    values, start = "[" + "{}," * 6 * MIB + "{}]", "train t5 --preset tiny --init-from w.safetensors --data a.jsonl"
    note = json.dumps({"__metadata__": {"lockstep_assets": values}})
    return [
        case("a.json", "train t5 --preset tiny --data a.json", {"a.json": values}),
        case("a.jsonl, line 1", T5, {"a.jsonl": f'{{"a": {values}}}'}),
        case("run.json", "report run", {"run/run.json": values}),
        case("config.json", "train t5 --model m --data a.jsonl", PAIRS | {"m/config.json": values}),
        *(case("w.safetensors", start, PAIRS | {"w.safetensors": header(text)}) for text in [values, note]),
    ]


def pickles():
    def weights(name, content, phrase):
        return Case(f"pickle: {name}", "m", {"m/pytorch_model.bin": content}, [phrase], program="lockstep-convert-bin")

    return [
        Case("pickle: zipped rows", "a.pt", {"a.pt": zip_bomb}, ["a.pt", "200 times"], program="lockstep-convert-pt"),
        weights("zipped weights", zip_bomb, "200 times"),
        weights("shape", lambda path: write_pickle(path, {"a": ([1 << 40, 1], [0])}), "cut short"),
    ]


def runs():
    def case(file, kind, content, *phrases, command="predict run --user u3"):
        files = {"run": copy_of("kgat-format-1"), "twin": copy_of("kgat-format-1"), f"run/{file}": content}
        return Case(f"{file}: {kind}", command, files, [file, *phrases])

    return [
        *(case(file, "size", vast("{"), "at most") for file in ["run.json", "assets.json"]),
        *(case(file, "pipe", pipe) for file in ["run.json", "assets.json", "attachment.bin", "model.safetensors"]),
        case("run.json", "depth", "[" * MIB, "line 1", "depth"),
        case("attachment.bin", "size", vast(struct.pack("<8q", *[1 << 31] * 8)), "is damaged"),
        case("metrics.jsonl", "zeros", vast('{"step": 1}' * 500), "line 1", command="diff run twin"),
        case("metrics.jsonl", "pipe", pipe, "is a pipe", command="diff run twin"),
        case("metrics.jsonl", "line", "1" * MIB + "\n", "line 1", "256 KiB", command="report run"),
        Case("report: runs", "report" + " run" * 65, {"run": copy_of("format-1")}, ["64"]),
    ]


T5 = "train t5 --preset tiny --data a.jsonl"
PAIRS = {"a.jsonl": '{"input": "a", "target": "b"}\n' * 9}
LABEL = {"a/a.xml": "<label name='y'/>"}


def all_cases():
    groups = [settings, text, interactions, labelled_rows, images, pairs, pretrained, json_values, pickles, runs]
    return [case for group in groups for case in group()]
