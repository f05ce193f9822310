"""Fine-tunes a T5 on WikiTableQuestions with transformers' own Trainer, and prints its speed and accuracy.

    python t5_trainer.py --model NAME --data FOLDER [--padding max_length] [the Trainer's flags]

Apart from --padding, `lockstep train t5` takes the same words, and gets the same token ids.
"""

import json
import re
import resource
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import transformers
from unified_skg import Lineariser

NUMBER = re.compile(r"[+-]\d+(\.\d*)?|\d+\.?\d*|\.\d+")


@dataclass
class Task:
    model: str
    data: str
    input_max_length: int = 1024
    table_max_length: int = 1024
    max_train_samples: int | None = None
    padding: str = "longest"


class Clock(transformers.TrainerCallback):
    """As lockstep's: the mean after the first step."""

    def __init__(self):
        self.ends = []

    def on_step_end(self, *arguments, **named):
        self.ends.append(time.perf_counter())

    def step_seconds(self):
        return (self.ends[-1] - self.ends[0]) / (len(self.ends) - 1)


def parts(answer):
    return Counter(repr(float(part)) if NUMBER.fullmatch(part) else part for part in map(str.strip, answer.split(", ")))


def accuracy(trainer, tokenizer, examples, pairs):
    ids = trainer.predict(examples).predictions
    said = tokenizer.batch_decode(ids.clip(min=0), skip_special_tokens=True)
    return sum(parts(text) == parts(answer) for text, (_, answer) in zip(said, pairs, strict=True)) / len(pairs)


def main():
    parser = transformers.HfArgumentParser((Task, transformers.Seq2SeqTrainingArguments))
    task, arguments = parser.parse_args_into_dataclasses()
    tokenizer = transformers.AutoTokenizer.from_pretrained(task.model)
    lineariser = Lineariser(tokenizer, Path(task.data), arguments.seed, task.table_max_length)

    def encoded(pairs):
        def ids(text, limit):
            return tokenizer(text, max_length=limit, truncation=True, padding=task.padding)

        return [
            {
                **ids(text, task.input_max_length),
                "labels": [label or -100 for label in ids(answer, arguments.generation_max_length).input_ids],
            }
            for text, answer in pairs
        ]

    training = encoded(lineariser.split("random-split-1-train.tsv", True)[: task.max_train_samples])
    clock = Clock()
    trainer = transformers.Seq2SeqTrainer(
        transformers.AutoModelForSeq2SeqLM.from_pretrained(task.model),
        arguments,
        transformers.DataCollatorForSeq2Seq(tokenizer),
        training,
        callbacks=[clock],
    )
    trainer.train()
    figures = {
        "step_seconds": clock.step_seconds(),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "mean_tokens": sum(sum(example["attention_mask"]) for example in training) / len(training),
    }
    if arguments.do_eval:
        pairs = lineariser.split("random-split-1-dev.tsv", False)
        figures["metrics"] = {"valid_accuracy": accuracy(trainer, tokenizer, encoded(pairs), pairs)}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
