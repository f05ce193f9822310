"""Optimisers and schedules against those of transformers' Trainer, on given gradients."""

import math

import torch
from safetensors.torch import load_file
from support import ProgramTest, log
from transformers.optimization import Adafactor, get_scheduler

SHAPES = {"table": (2100, 70), "matrix": (33, 70), "vector": (70,)}


def draw_gradients(steps):
    """Rows and columns of many sizes, idle ones, and a jump that makes Adafactor limit its step."""
    torch.manual_seed(1)
    for step in range(steps):
        size = 1e-4 * (30 if step % 4 == 3 else 1)
        gradients = {name: size * torch.randn(shape) * torch.randn(70).exp() for name, shape in SHAPES.items()}
        gradients["table"] *= torch.randn(2100, 1).exp() * (torch.rand(2100, 1) < 0.3)
        gradients["matrix"][:, 5] = 0
        yield gradients


class Updates(ProgramTest):
    def given(self, out, gradients, flags):
        data = self.write("gradients", b"".join(g.numpy().tobytes() for step in gradients for g in step.values()))
        self.call("train", "given", "--data", data, "--out", out, *flags.split(), program="given-gradients")
        return self.folder / out

    def test_optimisers(self):
        gradients = list(draw_gradients(12))
        start = load_file(self.given("start", gradients, "--stop-after 0") / "model.safetensors")
        makers = {
            "adafactor": lambda groups: Adafactor(groups, lr=0.1, scale_parameter=False, relative_step=False),
            "adamw": lambda groups: torch.optim.AdamW(groups, lr=0.1),
        }
        for name, make in makers.items():
            with self.subTest(name):
                flags = f"--optimizer {name} --lr 0.1 --clip 1 --weight-decay 0.1 --exempt vector"
                run = self.given(name, gradients, flags + " --schedule linear --warmup 2")
                weights = {key: start[key].double() for key in SHAPES}
                groups = [{"params": [w], "weight_decay": 0.1 * (key != "vector")} for key, w in weights.items()]
                optimiser = make(groups)
                schedule = get_scheduler("linear", optimiser, 2, len(gradients))
                norms = []
                for step in gradients:
                    for key, weight in weights.items():
                        weight.grad = step[key].double()
                    norms.append(float(torch.nn.utils.clip_grad_norm_(weights.values(), 1)))
                    optimiser.step()
                    schedule.step()
                self.assertTrue(min(norms) < 1 < max(norms))
                torch.testing.assert_close([line["grad_norm"] for line in log(run)], norms, rtol=1e-6, atol=0)
                for key, ours in load_file(run / "model.safetensors").items():
                    error = (ours - weights[key]).norm() / (weights[key] - start[key]).norm()
                    self.assertLess(error, 1e-6, key)

    def test_schedules(self):
        gradients, steps = list(draw_gradients(10)), 23
        cases = [
            ("constant", "constant", 0, {}),
            ("constant --warmup 4", "constant_with_warmup", 4, {}),
            ("linear", "linear", 0, {}),
            ("linear --warmup-ratio 0.1", "linear", math.ceil(0.1 * steps), {}),
            ("cosine --warmup 4", "cosine", 4, {}),
            ("cosine_with_restarts --warmup 4", "cosine_with_restarts", 4, {}),
            ("cosine_with_restarts --warmup 2 --schedule-cycles 3", "cosine_with_restarts", 2, {"num_cycles": 3}),
            ("polynomial --warmup 4", "polynomial", 4, {}),
            ("polynomial --schedule-power 2.7 --final-lr 0.01", "polynomial", 0, {"power": 2.7, "lr_end": 0.01}),
            ("inverse_sqrt", "inverse_sqrt", 0, {}),
            ("inverse_sqrt --warmup 4", "inverse_sqrt", 4, {}),
        ]
        for number, (flags, name, warmup, more) in enumerate(cases):
            with self.subTest(flags):
                run = self.given(str(number), gradients, f"--lr 0.3 --epochs 2.25 --schedule {flags}")
                optimiser = torch.optim.SGD([torch.zeros(1)], lr=0.3)
                schedule, rates = get_scheduler(name, optimiser, warmup, steps, more), []
                for _ in range(steps):
                    rates += schedule.get_last_lr()
                    optimiser.step()
                    schedule.step()
                torch.testing.assert_close([line["lr"] for line in log(run)], rates, rtol=1e-12, atol=0)
