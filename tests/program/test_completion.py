"""What the program offers at a Tab, and what each real shell then makes of the line."""

import shutil

from shells import Shell
from support import BUILD
from tables import TablesTest


class Offers(TablesTest):
    def answer(self, line):
        kind, *lines = self.call("__complete", *line.split(" ")).stdout.splitlines()
        return kind, [line.split("\t")[0] for line in lines]

    def test_each_command_and_recipe_offers_the_flags_of_its_help(self):
        self.assertEqual(self.answer(""), ("words", self.commands()))
        self.assertEqual(self.answer("train "), ("words", self.recipes()))
        self.assertGreater(len(self.recipes()), 6)
        self.train("run", "--steps", 1)
        for start in [*self.commands(), *(f"train {recipe}" for recipe in self.recipes()), "predict run", "verify run"]:
            with self.subTest(start):
                self.assertCountEqual(self.answer(f"{start} -")[1], {"--help", *self.flags(*start.split())})

    def test_answers(self):
        self.train("run", "--steps", 1)
        cases = {
            "help ver": ["verify"],
            "--v": ["--version"],
            "completion ": ["bash", "zsh", "fish"],
            "devices ": ["--json", "--help"],
            "train --model k": ["kgat"],
            "train --model=LaMP --d-mo": ["--d-model"],
            "train char-lstm --d-mo": [],
            "train lamp -d_mo": ["-d_model"],
            "train t5 --per_device_tr": ["--per_device_train_batch_size"],
            "train char-lstm --n-seq": ["--n-seqs"],
            "train char-lstm --batc": ["--batch"],
            "train lamp --optimiser ada": ["adam", "adamw", "adafactor"],
            "train lamp --schedule=cos": ["cosine", "cosine-with-restarts"],
            "train lamp --report-to wandb,t": ["wandb,tensorboard"],
            "train lamp --workers ": ["auto"],
            "train lamp --lr ": [],
            "train lamp --lr -": [],
            "train lamp --quiet=": ["true", "false"],
            "train lamp --quiet --overw": ["--overwrite"],
            "train lamp --out=x --overw": ["--overwrite"],
            "train absent --overw": ["--overwrite"],
            "predict run --all-u": [],
            "predict absent --all-u": ["--all-users"],
            "eval run --split ": ["valid", "test"],
            "trian --": [],
            "train lamp --" + "x" * 5000: [],
        }
        for line, words in cases.items():
            with self.subTest(line[:50]):
                self.assertEqual(self.answer(line), ("words", words))
        for line in ["train lamp --data ", "train t5 --model ", "report a --out=", "predict run --config c"]:
            self.assertEqual(self.answer(line), ("files", []), line)
        for line in ["eval ", "eval --json r", "diff a ", "report a b "]:
            self.assertEqual(self.answer(line), ("folders", []), line)
        self.assertEqual(self.call("__complete").stdout.splitlines()[0], "words")

    def test_refusals(self):
        for words in [[], ["tcsh"], ["bash", "zsh"]]:
            self.refused(["completion", *words], "bash|zsh|fish")
        renamed = shutil.copy(BUILD / "lockstep", self.folder / "a;b")
        self.refused(["completion", "bash"], "plain letters", program=renamed)


class InAShell:
    def shell(self, folder, program):
        return Shell(self, self.name, folder, self.loading.format(program))

    def test_a_tab(self):
        self.train("my run", "--steps", 1)
        self.write("my data.csv", "")
        cases = {
            "pred": "predict",
            "train bert": "bert4rec",
            "train char-lstm --seq-l": "--seq-len",
            "train --model=lamp --d_mo": "--d_model",
            "train lamp --device cuda:0 --optimizer sg": "sgd",
            "train lamp --optimizer=sg": "--optimizer=sgd",
            "train lamp --preset ": "tiny",
            "train lamp --preset=": "--preset=tiny",
            "train lamp --report-to wandb,t": "wandb,tensorboard",
            "train lamp --data my\\ d": "my data.csv",
            "train lamp --data=tex": "--data=text.txt",
            "train lamp --data ~/tex": f"{self.folder}/text.txt",
            "train lamp --lr tex": "tex",
            "eval my": "my run",
            # Other recipes have --input-column and more, so these need the run's own.
            "predict my\\ run --in": "--interactive",
            "predict 'my run' --in": "--interactive",
            "predict ~/my\\ run --in": "--interactive",
        }
        shell = self.shell(BUILD, "lockstep")
        for line, word in cases.items():
            with self.subTest(line):
                self.assertEqual(shell.completed(f"lockstep {line}")[-1].rstrip("/"), word)

    def test_what_was_typed_is_not_run(self):
        self.shell(BUILD, "lockstep").enter('lockstep eval "$(touch ran)" --spl\t\x01\x0btrue')
        self.assertFalse((self.folder / "ran").exists())

    def test_a_table_stays_text(self):
        shell = self.shell(self.awkward_program().parent, "awkward")
        for choice in ["a$(touch ran)", "b`touch ran`", "c;touch ran", "d 'e' \"f\"", "g*", "h:i\\j", "été"]:
            self.assertEqual(shell.completed(f"awkward train first --mood {choice[0]}")[4:], [choice])
        self.assertEqual(shell.completed("awkward train first --mood h:")[4:], ["h:i\\j"])
        self.assertEqual(shell.completed("awkward train first --mood k")[4:], ["k"])
        self.assertEqual(shell.completed("awkward train first --moo")[3:], ["--mood"])
        self.assertEqual(shell.completed("awkward train fi")[2:], ["first"])
        self.assertEqual(shell.completed("awkward train se")[2:], ['sec"ond'])
        self.assertFalse((self.folder / "ran").exists())


class Bash(InAShell, TablesTest):
    name, loading = "bash", "source <({} completion bash)"


class Zsh(InAShell, TablesTest):
    name, loading = "zsh", "bindkey -e; autoload -U compinit; compinit -u; source <({} completion zsh)"


class Fish(InAShell, TablesTest):
    name, loading = "fish", "{} completion fish | source"
