"""Small random T5 models in Hugging Face's layout, written without PyTorch."""

import json
import math
import random
import string
import struct
import subprocess
import zipfile

from support import WORDS, ProgramTest

SIZES = {"d_model": 16, "d_kv": 4, "num_heads": 2, "d_ff": 24, "num_layers": 2, "num_decoder_layers": 1}
LETTERS = string.ascii_lowercase + string.digits + ".,:;|?="
PIECES = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS), *LETTERS]
SENTINELS, SPARE_ROWS = 4, 6


def shapes(config):
    width, inner, hidden = config["d_model"], config["d_kv"] * config["num_heads"], config["d_ff"]
    found = {"shared": [config["vocab_size"], width]}
    ups = ["wi_0", "wi_1"] if config["feed_forward_proj"] == "gated-gelu" else ["wi"]
    attention = {"q": [inner, width], "k": [inner, width], "v": [inner, width], "o": [width, inner]}
    feed_forward = {**{up: [hidden, width] for up in ups}, "wo": [width, hidden]}
    for stack, blocks, kinds in [
        ("encoder", config["num_layers"], ["SelfAttention", "DenseReluDense"]),
        ("decoder", config["num_decoder_layers"], ["SelfAttention", "EncDecAttention", "DenseReluDense"]),
    ]:
        for block in range(blocks):
            for number, kind in enumerate(kinds):
                layer = f"{stack}.block.{block}.layer.{number}"
                parts = feed_forward if kind == "DenseReluDense" else attention
                found.update({f"{layer}.{kind}.{part}": shape for part, shape in parts.items()})
                found[f"{layer}.layer_norm"] = [width]
        found[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"] = [32, config["num_heads"]]
        found[f"{stack}.final_layer_norm"] = [width]
    if not config["tie_word_embeddings"]:
        found["lm_head"] = found["shared"]
    return {f"{name}.weight": shape for name, shape in found.items()}


def random_weights(config, seed=1):
    """Name to shape and values. They are multiples of 1/128, which F16 and BF16 hold exactly."""
    chance = random.Random(seed)
    return {
        name: (shape, [(len(shape) == 1) + (int(chance.random() * 129) - 64) / 128 for _ in range(math.prod(shape))])
        for name, shape in shapes(config).items()
    }


def pack(values, dtype="F32"):
    if dtype == "BF16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{len(values)}{ {'F32': 'f', 'F16': 'e', 'F64': 'd'}[dtype] }", *values)


def safetensors(weights, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (shape, values) in weights.items():
        packed = pack(values, dtype)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(packed)]}
        data += packed
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def write_weights(folder, weights, shards=1, dtype="F32"):
    if shards == 1:
        (folder / "model.safetensors").write_bytes(safetensors(weights, dtype))
        return
    homes = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(weights)}
    for shard in set(homes.values()):
        (folder / shard).write_bytes(safetensors({n: weights[n] for n in weights if homes[n] == shard}, dtype))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": homes}))


def write_pickle(path, weights):
    """As torch.save writes a state_dict, in the text opcodes of a pickle."""

    def numbers(values):
        return "(" + "".join(f"I{value}\n" for value in values) + "t"

    with zipfile.ZipFile(path, "w") as archive:
        text = "(d"
        for key, (name, (shape, values)) in enumerate(weights.items()):
            storage = f"(Vstorage\nctorch\nFloatStorage\nV{key}\nVcpu\nI{len(values)}\ntQ"
            layout = numbers(shape) + numbers([*shape[1:], 1])
            text += f"V{name}\nctorch._utils\n_rebuild_tensor_v2\n({storage}I0\n{layout}tRs"
            archive.writestr(f"archive/data/{key}", pack(values))
        archive.writestr("archive/data.pkl", text + ".")


def spiece(pieces=PIECES):
    """A SentencePiece model: a protocol buffer of the pieces, the special ids, and no normalisation."""

    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def piece(number, text):
        kind = [3, 3, 2][number] if number < 3 else 1
        score = struct.pack("<f", 0 if number < 3 else -2 - number / 16)
        return field(1, field(1, text.encode()) + b"\x15" + score + bytes([0x18, kind]))

    ids = b"\xc0\x02\x02" + b"\xc8\x02" + b"\xff" * 9 + b"\x01" + b"\xd0\x02\x01" + b"\xd8\x02\x00"
    return b"".join(piece(*pair) for pair in enumerate(pieces)) + field(2, ids) + field(3, field(1, b"identity"))


def write_t5(folder, flan=False, pieces=False, shards=1, dtype="F32", seed=1, **config):
    """`flan` is gated and untied. Tokens are bytes, unless `pieces`. Gives the weights, as random_weights does."""
    config = {
        "model_type": "t5",
        "vocab_size": len(PIECES) + SENTINELS + SPARE_ROWS if pieces else 259,
        "feed_forward_proj": "gated-gelu" if flan else "relu",
        "tie_word_embeddings": not flan,
        "decoder_start_token_id": 0,
        **SIZES,
        **config,
    }
    tokenizer = {"tokenizer_class": "T5Tokenizer" if pieces else "ByT5Tokenizer", "extra_ids": SENTINELS * pieces}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    if pieces:
        (folder / "spiece.model").write_bytes(spiece())
    weights = random_weights(config, seed)
    write_weights(folder, weights, shards, dtype)
    return weights


class ModelTest(ProgramTest):
    """Each test gets a few pairs of texts, and a cache of its own with no network behind it."""

    def setUp(self):
        super().setUp()
        rows = [{"input": " ".join(WORDS[i : i + 3]), "target": WORDS[i]} for i in range(12)]
        self.pairs = self.write("pairs.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        self.env = {"HF_HUB_CACHE": str(self.folder / "cache"), "HF_HUB_OFFLINE": "1"}

    def call(self, *words, env=None, **options):
        return super().call(*words, env={**self.env, **(env or {})}, **options)

    def tuning(self, model, out="run", *flags):
        start = ["--model", model] if model else ["--preset", "tiny"]
        quick = ["--steps", 2, "--batch", 2, "--workers", 1, "--generation-max-length", 4]
        return ["train", "t5", *start, "--data", self.pairs, "--out", out, *quick, *flags]

    def tune(self, model, out="run", *flags, **options):
        """Leaves what it printed in self.last."""
        self.last = self.call(*self.tuning(model, out, *flags), **options)
        return self.folder / out

    def pickle(self, folder, weights):
        (folder / "model.safetensors").unlink()
        write_pickle(folder / "pytorch_model.bin", weights)

    def convert(self, message):
        """Runs the command that a refusal ends with."""
        subprocess.run(message.splitlines()[-1], shell=True, cwd=self.folder, check=True, capture_output=True)
