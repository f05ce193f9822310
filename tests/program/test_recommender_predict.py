"""Using a trained recommender: predict, eval and --init-from."""

import csv
import json
import shlex
import shutil

from shop import ITEMS, USERS, ShopTest, write_shop
from support import log, snapshot, tensors

AWKWARD = ["=1+1", "+cmd", "-x", "@sum", "-5", "a,b", 'say "hi"', "0", "007", "7", "мир 🙂", "two words"]
DEFUSED = {"=1+1": "'=1+1", "+cmd": "'+cmd", "-x": "'-x", "@sum": "'@sum"}


class Checks:
    def setUp(self):
        super().setUp()
        self.final = self.result(*self.training("run", "--epochs", 2))
        self.run_folder = self.folder / "run"

    def answer(self, *flags, run="run"):
        return self.result("predict", run, *flags)["items"]

    def everyone(self, *flags, run="run"):
        lines = self.call("predict", run, "--all-users", "--json", *flags).stdout.splitlines()
        return {line["user"]: line["items"] for line in map(json.loads, lines)}

    def table(self, name, *flags, run="run"):
        self.assertEqual(self.call("predict", run, "--out", name, *flags).stdout, "")
        with (self.folder / name).open(newline="") as file:
            header, *rows = csv.reader(file, delimiter="," if name.endswith(".csv") else "\t")
        self.assertEqual(header, ["user", "rank", "item", "score"])
        return rows

    def test_one_user(self):
        answer = self.answer("--user", "u7")
        self.assertEqual(len(answer), 10)
        self.assertEqual(answer, sorted(answer, key=lambda entry: -entry["score"]))
        self.assertEqual(self.answer("--user", "u7", "--top-k", 3), answer[:3])
        plain = "".join(f"{entry['item']}\t{entry['score']:.6g}\n" for entry in answer)
        self.assertEqual(self.call("predict", "run", "--user", "u7").stdout, plain)

    def test_seen_items_are_omitted_held_out_ones_too(self):
        unseen, everything = self.everyone("--top-k", 1000), self.everyone("--top-k", 1000, "--include-seen")
        self.assertEqual(unseen.keys(), self.histories.keys())
        for user, history in self.histories.items():
            self.assertCountEqual([entry["item"] for entry in everything[user]], [f"i{n}" for n in range(ITEMS)])
            self.assertEqual(unseen[user], [entry for entry in everything[user] if entry["item"] not in history])

    def test_all_users_to_a_file(self):
        expected = self.everyone()
        rows = [
            [user, str(rank), entry["item"], f"{entry['score']:.6g}"]
            for user, answer in expected.items()
            for rank, entry in enumerate(answer, 1)
        ]
        self.assertEqual(len(rows), 10 * USERS)
        self.assertEqual(self.table("all.csv"), rows)
        self.assertEqual(self.table("all.tsv", "--workers", 3, "--isa", "portable"), rows)
        for name, flags in [("all.txt", ["--json"]), ("all.Json", [])]:
            self.call("predict", "run", "--out", name, *flags)
            lines = map(json.loads, (self.folder / name).read_text().splitlines())
            self.assertEqual({line["user"]: line["items"] for line in lines}, expected)

    def test_a_user_alone_gets_the_answer_given_among_hundreds(self):
        write_shop(self.folder / "large", users=263, longest=8)
        self.train("many", "--steps", 2, data=self.folder / "large")
        everyone = self.everyone(run="many")
        self.assertEqual(len(everyone), 263)
        for user in [list(everyone)[place] for place in (0, 255, 256, 262)]:
            self.assertEqual(self.answer("--user", user, run="many"), everyone[user])

    def test_the_folder_is_enough(self):
        expected = self.everyone()
        moved = shutil.copytree(self.run_folder, self.folder / "moved", ignore=shutil.ignore_patterns("checkpoints"))
        shutil.rmtree(self.shop)
        shutil.rmtree(self.run_folder)
        before = snapshot(moved)
        self.assertEqual(self.everyone(run=moved), expected)
        self.assertEqual(snapshot(moved), before)
        attachment = moved / "attachment.bin"
        attachment.write_bytes(attachment.read_bytes()[:-20])
        self.refused(["predict", moved, "--user", "u7"], "attachment.bin", "damaged")
        attachment.unlink()
        self.refused(["predict", moved, "--user", "u7"], "attachment.bin", "copy the whole folder")

    def test_unclear_requests(self):
        self.refused(["predict", "run", "--user", "nobody"], 'no user "nobody"')
        self.refused(["predict", "run"], "--user", "--all-users")
        self.refused(["predict", "run", "--user", "u7", "--all-users"], "--user", "--all-users")
        self.refused(["predict", "run", "--user", "u7", "--top-k", 0], "top-k")
        self.refused(["predict", "run", "--user", "u7", "--top-k", 4097], "--top-k", "4096")
        self.refused(["predict", "run", "--user", "u7", "--topk", 2], "--top-k?")
        self.refused(["eval", "run", "--data_path", "."], "--dataset")

    def test_the_data_is_never_overwritten(self):
        self.train("of-file", "--steps", 1, data=self.shop / "shop.inter")
        copy, before = shutil.copytree(self.shop, self.folder / "copy"), snapshot(self.shop)
        for name in ("shop.inter", "shop.kg"):
            for run in ("run", "of-file"):
                self.refused(["predict", run, "--out", self.shop / name], "would overwrite")
            self.refused(["predict", "run", "--data", copy, "--out", copy / name], "would overwrite")
        self.assertEqual(snapshot(self.shop), before)
        self.call("predict", "run", "--out", self.shop / "new.csv")

    def test_the_suggested_command_works(self):
        for number, name in enumerate(["it's {}", "--{}", "x" * 300 + "{}"]):
            write_shop(self.folder / f"s{number}", user_id=name.format)
            said = self.call(*self.training(f"r{number}", "--steps", 1, data=f"s{number}")).stderr
            self.assertTrue(self.call(*shlex.split(said.partition("Next:")[2])[1:]).stdout)

    def test_a_refused_request_leaves_its_file_alone(self):
        kept = self.write("kept.csv", "earlier results\n")
        self.refused(["predict", "run", "--user", "nobody", "--out", kept])
        self.assertEqual(kept.read_text(), "earlier results\n")

    def test_awkward_ids(self):
        def name(number):
            return AWKWARD[number] if number < len(AWKWARD) else f"n{number}"

        write_shop(self.folder / "odd", user_id=name, item_id=name)
        run, flags = self.train("awkward", "--steps", 2, data=self.folder / "odd"), ["--include-seen", "--top-k", ITEMS]
        everyone = self.everyone(*flags, run=run)
        self.assertCountEqual(everyone, map(name, range(USERS)))
        for user in AWKWARD:
            self.assertEqual(self.answer(f"--user={user}", *flags, run=run), everyone[user])
        self.assertCountEqual([entry["item"] for entry in everyone["007"]], map(name, range(ITEMS)))
        cells = [[DEFUSED.get(x, x) for x in (user, e["item"])] for user, answer in everyone.items() for e in answer]
        for file in ("odd.csv", "odd.tsv"):
            self.assertEqual([[user, item] for user, _, item, _ in self.table(file, *flags, run=run)], cells)

    def test_eval_repeats_the_scores_of_training(self):
        found = self.result("eval", "run")["metrics"] | self.result("eval", "run", "--split", "test")["metrics"]
        self.assertEqual(len(found), 10)
        self.assertEqual(found, {name: self.final["metrics"][name] for name in found})
        other = self.result("eval", "run", "--split", "test", "--topk", "[2,10]", "--metrics", "[Recall]")["metrics"]
        self.assertEqual(list(other), ["test_recall@2", "test_recall@10"])
        self.assertEqual(other["test_recall@10"], found["test_recall@10"])

    def test_eval_refuses_data_with_other_ids(self):
        write_shop(self.folder / "other", user_id="v{}".format)
        self.refused(["eval", "run", "--data", "other"], "numbers its users and items otherwise")

    def test_init_from(self):
        weights = self.run_folder / "model.safetensors"
        for out, source in [("from-run", "run"), ("from-file", weights)]:
            run = self.train(out, "--init-from", source, "--steps", 1, "--lr", 0)
            self.assertEqual(tensors(run / "model.safetensors"), tensors(weights))
            self.assertEqual(self.everyone(run=run), self.everyone())
        self.assertLess(log(run)[0]["loss"], log(self.run_folder)[0]["loss"])
        write_shop(self.folder / "other", user_id="v{}".format)
        self.refused(self.training("no", "--init-from", "run", data="other"), "numbers its users and items otherwise")


class Bert4Rec(Checks, ShopTest):
    recipe = "bert4rec"

    def test_a_user_stands_for_their_whole_history(self):
        for user, answer in list(self.everyone().items())[::9] + [("u0", self.answer("--user", "u0"))]:
            self.assertEqual(self.answer("--items", ",".join(self.histories[user])), answer)

    def test_items(self):
        answer = self.answer("--items", "i3,i4")
        for spelling in ("i3 i4", "[i3, i4]", "i3,unheard-of,i4"):
            self.assertEqual(self.answer("--items", spelling), answer)
        self.assertNotEqual(self.answer("--items", "i4,i3"), answer)
        self.assertNotEqual(*(self.answer("--items", f"{first},i4", "--include-seen") for first in ("i3", "i9")))
        self.assertIn("unheard-of", self.call("predict", "run", "--items", "i3,unheard-of").stderr)
        self.refused(["predict", "run", "--items", "unheard-of"], "no item that the model knows")
        longer = ",".join([*self.histories["u7"], "i3"])
        self.assertEqual(self.answer("--user", "u7", "--items", "i3"), self.answer("--items", longer))


class Kgat(Checks, ShopTest):
    recipe = "kgat"

    def test_items_need_a_sequential_model(self):
        self.refused(["predict", "run", "--items", "i3"], "--items", "--user")

    def test_a_reordered_graph_is_refused(self):
        graph = self.shop / "shop.kg"
        header, *rows = graph.read_text().splitlines(keepends=True)
        graph.write_text("".join([header, *reversed(rows)]))
        for command in ("eval", "predict"):
            self.refused([command, "run", "--data", self.shop], "entities and relations")
        self.refused(self.training("no", "--init-from", "run"), "entities and relations")

    def test_a_shuffled_split_is_not_dealt_again_unnoticed(self):
        self.train("timed", "--steps", 1, "--eval-args", {"order": "TO"})
        self.assertNotIn("afresh", self.call(*self.training("same", "--init-from", "run", "--steps", 1)).stderr)
        with (self.shop / "shop.inter").open("a") as file:
            file.write("u7\ti3\t1800000000000\n")
        self.refused(["eval", "run", "--data", self.shop], "order RO")
        self.call("eval", "timed", "--data", self.shop)
        self.call("predict", "run", "--data", self.shop)
        self.assertIn("afresh", self.call(*self.training("more", "--init-from", "run", "--steps", 1)).stderr)
