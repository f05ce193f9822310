"""LaMP in PyTorch, under upstream's tensor names, and its five scores in NumPy. It shares nothing with the C code."""

import math
from dataclasses import asdict, dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

PADDING, UNKNOWN, OPENING, CLOSING, FIRST_WORD = range(5)
METRICS = ["acc", "ha", "ebf1", "mif1", "maf1"]
THRESHOLDS = [percent / 100 for percent in [*range(1, 10), *range(10, 100, 5)]]


@dataclass
class Settings:
    encoder: str
    decoder: str = "graph"
    label_mask: str = "prior"
    enc_transform: str = ""
    d_model: int = 16
    d_inner_hid: int = 24
    n_head: int = 2
    n_head2: int = 0
    n_layers_enc: int = 2
    n_layers_dec: int = 2
    dropout: float = 0
    dec_dropout: float = 0
    int_preds: bool = False
    int_pred_weight: float = 0.2
    no_dec_self_att: bool = False
    no_enc_pos_embedding: bool = False
    standardize: bool = False  # which is done to the data, outside the model

    def flags(self):
        given = {name: value for name, value in asdict(self).items() if value or "dropout" in name}
        return [word for name, value in given.items() for word in [f"-{name}", str(value)][: 1 if value is True else 2]]


def normal_linear(inputs, outputs, deviation):
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=deviation)
    return layer


class Attention(nn.Module):
    def __init__(self, s, heads, rate):
        super().__init__()
        width, self.heads, self.head_width = s.d_model, heads, s.d_model // s.n_head
        joined = heads * self.head_width
        self.w_qs, self.w_ks, self.w_vs = (
            normal_linear(width, joined, math.sqrt(2 / (width + self.head_width))) for _ in range(3)
        )
        self.fc = normal_linear(joined, width, math.sqrt(2 / (width + joined))) if heads > 1 else nn.Identity()
        self.layer_norm = nn.LayerNorm(width)
        self.drop_weights, self.drop = nn.Dropout(rate), nn.Dropout(rate)

    def forward(self, x, memory, allowed):
        q, k, v = (
            layer(source).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer, source in [(self.w_qs, x), (self.w_ks, memory), (self.w_vs, memory)]
        )
        scores = q / math.sqrt(self.head_width) @ k.mT + torch.where(allowed, 0, -math.inf).to(x.dtype)
        mixed = self.drop_weights(scores.softmax(3)) @ v
        return self.layer_norm(x + self.drop(self.fc(mixed.transpose(1, 2).flatten(2))))


class FeedForward(nn.Module):
    def __init__(self, s, rate):
        super().__init__()
        self.w_1, self.w_2 = nn.Linear(s.d_model, s.d_inner_hid), nn.Linear(s.d_inner_hid, s.d_model)
        self.layer_norm, self.drop = nn.LayerNorm(s.d_model), nn.Dropout(rate)

    def forward(self, x):
        return self.layer_norm(x + self.drop(self.w_2(self.w_1(x).relu())))


class MlpEncoder(nn.Module):
    def __init__(self, s, features):
        super().__init__()
        self.linear1 = nn.Linear(features, s.d_model)

    def forward(self, vectors):
        return self.linear1(vectors)[:, None], torch.ones(len(vectors), 1, dtype=torch.bool)


def sinusoids(count, width):
    j = torch.arange(width, dtype=torch.float64)
    angles = torch.arange(1, count + 1)[:, None] / 10000 ** (j // 2 * 2 / width)
    return torch.where(j % 2 == 0, angles.sin(), angles.cos())


class GraphEncoder(nn.Module):
    """As in the paper, the self-attention's result is kept. Padding stays out of the pooling."""

    def __init__(self, s, features):
        super().__init__()
        self.s = s
        self.src_word_emb = nn.Embedding(FIRST_WORD + features, s.d_model, PADDING)
        self.layer_stack = nn.ModuleList(
            nn.ModuleDict({"slf_attn": Attention(s, s.n_head, s.dropout), "pos_ffn": FeedForward(s, s.dropout)})
            for _ in range(s.n_layers_enc)
        )

    def forward(self, tokens):
        x, real = self.src_word_emb(tokens), tokens != PADDING
        if not self.s.no_enc_pos_embedding:
            x = x + sinusoids(tokens.shape[1], self.s.d_model).to(x.dtype)
        for layer in self.layer_stack:
            x = layer.pos_ffn(layer.slf_attn(x, x, real[:, None, None]))
        if not self.s.enc_transform:
            return x, real
        total = (x * real[..., None]).sum(1, keepdim=True)
        return total / real.sum(1)[:, None, None] if self.s.enc_transform == "mean" else total, real[:, :1]


class GraphDecoder(nn.Module):
    def __init__(self, s, training_labels):
        super().__init__()
        y = training_labels.double()
        itself = torch.eye(y.shape[1], dtype=torch.bool)
        self.sees = {"none": torch.ones_like(itself), "inveye": itself, "prior": itself | (y.T @ y > 0)}[s.label_mask]
        self.tgt_word_emb = nn.Embedding(y.shape[1], s.d_model)
        self.layer_stack = nn.ModuleList(nn.ModuleDict() for _ in range(s.n_layers_dec))
        for layer in self.layer_stack:
            layer["enc_attn"], layer["pos_ffn1"] = Attention(s, s.n_head, s.dec_dropout), FeedForward(s, s.dec_dropout)
            if not s.no_dec_self_att:
                layer["slf_attn"] = Attention(s, s.n_head2 or s.n_head, s.dec_dropout)
            layer["pos_ffn2"] = FeedForward(s, s.dec_dropout)

    def forward(self, memory, real):
        """The labels' states wherever a loss may be taken, the final one last."""
        u, states = self.tgt_word_emb.weight.expand(len(memory), -1, -1), []
        for layer in self.layer_stack:
            u = layer.pos_ffn1(layer.enc_attn(u, memory, real[:, None, None]))
            if "slf_attn" in layer:
                states.append(u)
                u = layer.slf_attn(u, u, self.sees)
            u = layer.pos_ffn2(u)
            states.append(u)
        return states


class MlpDecoder(nn.Module):
    def __init__(self, s, labels):
        super().__init__()
        self.linear1, self.linear4 = nn.Linear(s.d_model, s.d_model), nn.Linear(s.d_model, labels)
        self.drop = nn.Dropout(s.dec_dropout)

    def forward(self, memory):
        return self.linear4(self.drop(self.linear1(memory[:, 0]).relu()))


class Lamp(nn.Module):
    def __init__(self, s, features, training_labels):
        super().__init__()
        self.s, labels = s, training_labels.shape[1]
        self.encoder = (GraphEncoder if s.encoder == "graph" else MlpEncoder)(s, features)
        self.decoder = GraphDecoder(s, training_labels) if s.decoder == "graph" else MlpDecoder(s, labels)
        if s.decoder == "graph":
            read_out = normal_linear(s.d_model, labels, math.sqrt(2 / (s.d_model + labels)))
            self.tgt_word_proj = nn.ModuleDict({"linear": read_out})

    def forward(self, inputs):
        """The logits, and those of the intermediate losses."""
        memory, real = self.encoder(inputs)
        if self.s.decoder == "mlp":
            return self.decoder(memory), []
        *earlier, final = self.decoder(memory, real)
        read_out = self.tgt_word_proj.linear.weight
        return (final * read_out).sum(2), [(u * read_out.detach()).sum(2) for u in earlier if self.s.int_preds]

    def loss(self, inputs, labels):
        logits, earlier = self(inputs)
        final, *others = (F.binary_cross_entropy_with_logits(z, labels.to(z.dtype)) for z in [logits, *earlier])
        return final + self.s.int_pred_weight * sum(others)


def padded(rows):
    """Each row lists its words, as features' numbers."""
    tokens = [torch.tensor([OPENING, *(FIRST_WORD + word for word in row), CLOSING]) for row in rows]
    return nn.utils.rnn.pad_sequence(tokens, batch_first=True, padding_value=PADDING)


def scores_at(probabilities, truth, threshold):
    said = probabilities >= np.float32(threshold)

    def mean_f1(axis):
        hits, sizes = (np.atleast_1d(n) for n in [(said & truth).sum(axis), said.sum(axis) + truth.sum(axis)])
        return float((2 * hits[sizes > 0] / sizes[sizes > 0]).mean()) if sizes.any() else 0.0

    right = said == truth
    return dict(zip(METRICS, [float(right.all(1).mean()), float(right.mean()), mean_f1(1), mean_f1(None), mean_f1(0)]))


def tuned_thresholds(probabilities, truth):
    scores = {threshold: scores_at(probabilities, truth, threshold) for threshold in THRESHOLDS}
    return {name: max(THRESHOLDS, key=lambda threshold: round(scores[threshold][name], 12)) for name in METRICS}


def scores(probabilities, truth, thresholds):
    return {name: scores_at(probabilities, truth, thresholds[name])[name] for name in METRICS}
