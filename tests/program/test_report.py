"""`lockstep report`: what its page says, read back from the HTML."""

import json
import math
import os
import random
import re
import resource
import shutil
import signal
from html.parser import HTMLParser
from pathlib import Path

from simulated import full_speed_only
from support import ProgramTest, log, needs_mpi, snapshot

STORED = Path(__file__).parent / "stored"
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;--><svg onload=a>%s%n"
TAGS = """html head meta title style body main h1 h2 h3 h4 section article footer div p span small strong b i bdi code
    ul li table tr th td dl dt dd figure figcaption svg g line text polyline polygon path circle""".split()
ATTRIBUTES = """lang charset http-equiv content name id class style title role aria-label colspan viewbox d points r
    cx cy x y dy dx x1 x2 y1 y2 preserveaspectratio text-anchor stroke-dasharray stroke-dashoffset""".split()


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def __getitem__(self, name):
        return self.attributes[name]

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def walk(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.walk()

    def all(self, selector):
        """As in CSS: tags, .classes and #ids, with spaces between the generations."""
        first, _, rest = selector.partition(" ")
        found = [element for element in self.walk() if first in element.names()]
        return [inner for element in found for inner in element.all(rest)] if rest else found

    def names(self):
        classes = self.attributes.get("class", "").split()
        return [self.tag, f"#{self.attributes.get('id')}", *(f".{name}" for name in classes)]

    def one(self, selector):
        (found,) = self.all(selector)
        return found

    def rows(self, selector):
        return [[cell.text for cell in row.all("td")] for row in self.all(f"{selector} tr") if row.all("td")]

    def terms(self, selector):
        return {pair.one("dt").text: pair.one("dd").text for pair in self.all(f"{selector} div")}

    def charts(self):
        return {chart.one("bdi").text: chart for chart in self.all(".chart")}


class Parser(HTMLParser):
    """Fails unless each element is closed in its turn."""

    def __init__(self, text):
        super().__init__()
        self.open = [Element("")]
        self.feed(text)
        (self.page,) = self.open

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(Element(tag, attributes))
        if tag != "meta":
            self.open.append(self.open[-1].children[-1])

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag, tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def percent(text):
    return float(text.rstrip("%")) / 100


def plotted(chart, shape):
    """A line's steps and values, as a reader gets them from the axes' labels."""
    bend, unbend = (math.log, math.exp) if "log scale" in chart.text else (float, float)
    (y0, v0), *_, (y1, v1) = [(percent(label["y"]), bend(float(label.text))) for label in chart.all(".axes .y")]
    last = chart.all(".axes .x")[-1]
    steps = float(last.text.replace("k", "e3").replace("M", "e6")) / percent(last["x"])
    points = [[int(part) / 1000 for part in point.split(",")] for point in shape["points"].split()]
    return [(x * steps, unbend(v0 + (y - y0) * (v1 - v0) / (y1 - y0))) for x, y in points]


def heights(lane, at):
    """The part of a lane's height that each colour has, at that part of its width."""
    _, _, width, height = map(float, lane["viewbox"].split())
    found, below = {}, 0
    for path in reversed(lane.all("path")):
        levels = [int(y) for x, y in re.findall(r"H(\d+)V(\d+)", path["d"]) if int(x) <= at * width]
        top = 1 - (levels[-1] if levels else height) / height
        if top > below:
            found[path["class"]] = round(top - below, 2)
        below = top
    return found


def timing(run):
    return [json.loads(line) for line in (run / "timing.jsonl").read_text().splitlines()]


def step_line(step, loss=1.0, **more):
    return {"step": step, "epoch": 1, "loss": loss, "fingerprint": f"{step:016x}", **more}


LAUNCH = {"step": 0, "device": "cpu", "isa": "avx2", "ranks": 1, "workers": 2, "threads": 1, "micro_batch": 8}
STEP = {"step_seconds": 1.0, "data": 0.1, "compute": 0.4, "waiting": 0.2, "communication": 0.2, "update": 0.1}


class ReportTest(ProgramTest):
    def parse(self, text):
        """Every page is checked for anything that could run or load."""
        page = Parser(text).page
        for element in page.walk():
            self.assertIn(element.tag, TAGS)
            self.assertLessEqual(set(element.attributes), set(ATTRIBUTES))
            for name in set(element.attributes) - {"aria-label", "title", "class"}:
                self.assertNotRegex(element[name], r"nan|inf|url\(")
        self.assertNotRegex(page.one("style").text, r"url\(|@import")
        (policy,) = [meta["content"] for meta in page.all("meta") if "http-equiv" in meta.attributes]
        self.assertEqual(policy, "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'")
        return page

    def report(self, *runs, **options):
        self.last = self.call("report", *runs, "--out", "page.html", **options)
        return self.parse((self.folder / "page.html").read_bytes().decode())

    def made_up(self, name, lines, times=None, recipe="char-lstm", **experiment):
        record = {"format_version": 1, "numerics_version": 1, "recipe": recipe, "data": "0", "experiment": experiment}
        self.write(f"{name}/run.json", json.dumps(record))
        for file, content in {"metrics.jsonl": lines, "timing.jsonl": times}.items():
            if content is not None:
                self.write(f"{name}/{file}", "".join(json.dumps(line) + "\n" for line in content))
        return self.folder / name

    def state(self, run):
        return self.report(run).rows("#runs")[0][2:4]

    def partings(self, *runs):
        return [item.text for item in self.report(*runs).all("#partings li")]


class Curves(ReportTest):
    def test_the_summary_and_the_curves_have_the_logs_values(self):
        result = self.result(*self.training("run", "--steps", 40, "--eval-every", 10, "--warmup", 8))
        page, lines = self.report("run/"), log(self.folder / "run")
        scores = result["metrics"]
        (row,) = page.rows("#runs")
        best = f"{scores['valid_loss']:.5g} valid_loss, step {result['best_step']}"
        self.assertEqual(
            row[:7], ["Arun", "char-lstm", "finished", "40", f"{scores['train_loss']:.5g}", best, result["fingerprint"]]
        )
        self.assertAlmostEqual(float(row[8]) / result["samples_per_second"], 1, delta=0.01)
        self.assertEqual(page.terms("#scores")["valid_accuracy"], f"{scores['valid_accuracy']:.6g}")
        self.assertEqual(page.terms("#shared")["warmup"], "8")
        self.assertEqual(list(page.charts()), ["loss", "valid_loss", "valid_accuracy", "grad_norm", "lr"])
        for name, chart in page.charts().items():
            logged = [(line["step"], line[name]) for line in lines if name in line]
            drawn = plotted(chart, chart.one("polyline"))
            self.assertEqual([round(step) for step, _ in drawn], [step for step, _ in logged])
            for (_, shown), (_, value) in zip(drawn, logged):
                self.assertAlmostEqual(shown, value, delta=0.005 * max(value for _, value in logged))

    def test_the_best_score_is_the_one_that_training_kept(self):
        for name, flags in {"accuracy": ["--best-metric", "Accuracy"], "reversed": ["--reverse-best"]}.items():
            result = self.result(*self.training(name, "--steps", 30, "--eval-every", 5, *flags))
            best = self.report(name).rows("#runs")[0][5]
            self.assertRegex(best, f", step {result['best_step']}$")
            (self.folder / name / "timing.jsonl").unlink()
            self.assertEqual(self.report(name).rows("#runs")[0][5], best)

    def test_a_recipe_of_ones_own_may_want_a_low_score(self):
        lines = [{"step": 1, "valid_error": 0.5}, {"step": 2, "valid_error": 0.25}, {"step": 3, "valid_error": 0.25}]
        run = self.made_up("run", lines, [LAUNCH | {"best": "lowest"}], **{"best-metric": "error"})
        self.assertEqual(self.report(run).rows("#runs")[0][5], "0.25 valid_error, step 2")

    def test_every_stored_run(self):
        runs = sorted(STORED.iterdir())
        page = self.report(*runs)
        for run, row in zip(runs, page.rows("#runs"), strict=True):
            last = [line for line in log(run) if "fingerprint" in line][-1]
            self.assertEqual([row[2], row[4], row[6]], ["paused", f"{last['loss']:.5g}", last["fingerprint"]])
            scores = {name for line in log(run) for name in line if re.fullmatch("valid_.*(?<!_threshold)", name)}
            self.assertLessEqual(scores, set(page.charts()))
        self.assertEqual(page.text.count("It has no times"), len(runs))
        self.assertRegex(page.one("#partings").text, r"lamp-words-format-1 parts at step 1 from \S*lamp-numbers")
        chart = page.charts()["loss (triples)"]
        steps = [line["step"] for line in log(STORED / "kgat-format-1") if line.get("phase") == "triples"]
        self.assertEqual([round(step) for step, _ in plotted(chart, chart.one("polyline"))], steps)

    def test_a_run_of_lockstep_torch(self):
        lines = [{"step": 0, "epoch": 0, "accuracy": 0.1}, step_line(1, 2.0, loss_2=5), step_line(2, None, loss_2=4)]
        lines += [{"step": 2, "epoch": 1, "loss": 3, "tokens": 10**20, "sample": "hello"}]
        times = [{"step": 0, "workers": 2, "device": "cpu", "torch": "2"}, {"step": 2, "step_seconds": 0.25}]
        page = self.report(self.made_up("run", lines, times, "torch", batch=8))
        self.assertEqual([one.text for one in page.all("figcaption")], ["loss", "loss_2", "accuracy", "loss", "tokens"])
        self.assertIn("A: 1 NaN or infinite, from step 2", page.all(".chart")[0].text)
        self.assertLessEqual({"tokens": "1e+20", "sample": "hello"}.items(), page.terms("#scores").items())
        self.assertEqual(page.rows(".stints")[0][:5], ["1", "2 workers on cpu", "1–2", "500 ms", "250 ms"])

    def test_a_long_run_is_thinned_and_keeps_its_spikes(self):
        losses = {12_345: 9.0, 30_001: 0.5}
        run = self.made_up("run", (step_line(s, losses.get(s, 2 + s % 2)) for s in range(1, 40_001)))
        chart = self.report(run).charts()["loss"]
        self.assertLess((self.folder / "page.html").stat().st_size, 25_000)
        for _, mean in plotted(chart, chart.one("polyline")):
            self.assertAlmostEqual(mean, 2.5, delta=0.05)
        band = plotted(chart, chart.one("polygon"))
        for extreme, step in [(max, 12_345), (min, 30_001)]:
            at, value = extreme(band, key=lambda point: point[1])
            self.assertAlmostEqual(at, step, delta=256)
            self.assertAlmostEqual(value, losses[step], delta=0.02)

    @full_speed_only
    def test_memory_does_not_grow_with_the_logs(self):
        padding = {"padding": ["x" * 60_000]}
        times = (LAUNCH | {"step": s, "choice": "x" * 60_000, "workers": s} for s in range(150))
        run = self.made_up("run", (step_line(s) | padding for s in range(1, 151)), times)
        page = self.report(run, run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (6 << 20, 6 << 20)))
        self.assertIn("at all 150 steps", page.text)

    def test_extreme_values(self):
        for values in [(1e308, -1e308), (5e-324, 1e308), (0, 0), (1, 1 + 2e-16), (5e-324, 1e-323), (None, None)]:
            lines = [step_line(step, value) for step, value in zip([1, 10**15], values)]
            for line in self.report(self.made_up("run", lines)).all("polyline"):
                self.assertTrue(all(0 <= int(n) <= 1000 for n in re.split("[ ,]", line["points"].strip())), values)


class Partings(ReportTest):
    def test_equal_runs_take_turns_on_one_line_until_one_parts(self):
        flags = ["--steps", 50, "--eval-every", 25]
        self.train("a", *flags, "--workers", 1)
        self.train("b", *flags, "--workers", 3)
        self.train("c", *flags, "--lr-decay", 0.5, "--lr-milestones", 1)
        self.assertIn("first differ at step 46", self.call("diff", "a", "c", expect=1).stdout)
        page = self.report("a", "b", "c")
        same, parted = (item.text for item in page.all("#partings li"))
        self.assertEqual(same, "Bb is identical to Aa: the same loss and fingerprint at all 50 steps.")
        self.assertIn("Cc parts at step 46 from Aa, after 45 identical steps.There, lr is 0.005 against 0.01", parted)
        self.assertIn(["lr-decay", "unset", "unset", "0.5"], page.rows("#differing"))
        self.assertEqual(len(page.rows("#differing")), 2)
        chart = page.charts()["lr"]
        a, b, shared, own = chart.all("polyline")
        self.assertEqual(a["points"], b["points"])
        self.assertEqual(shared["points"].split(), a["points"].split()[:45])
        dashes = [(line["stroke-dasharray"], line["stroke-dashoffset"]) for line in (b, shared)]
        self.assertEqual(dashes, [("8 16", "-8"), ("8 16", "-16")])
        self.assertAlmostEqual(plotted(chart, own)[-1][1], 0.005, delta=1e-4)
        for chart in page.charts().values():
            self.assertEqual(chart.one(".parting line")["x1"], "92.00%")

    def test_other_validations_are_not_other_weights(self):
        self.train("a", "--steps", 9, "--eval-every", 3)
        self.train("b", "--steps", 9, "--eval-every", 9, "--stop-after", 7)
        (words,) = self.partings("a", "b")
        self.assertIn("Bb agrees with Aa: the same loss and fingerprint at the 7 steps that both have taken", words)
        self.assertIn(
            "first differ at step 3, in a line of scores. The experiments differ in --eval-every: 9 and 3", words
        )

    def test_one_experiment_with_two_results_is_called_a_fault(self):
        self.made_up("a", [step_line(1), step_line(2)])
        self.made_up("b", [step_line(1), step_line(2, fingerprint="ff")])
        self.assertRegex(self.partings("a", "b")[0], "parts at step 2 .*fingerprint is ff against 0+2.* met a fault")

    def test_each_run_is_set_beside_the_one_that_it_follows_longest(self):
        chance = random.Random(1)
        runs = [[chance.random() < 0.3 for _ in range(8)] for _ in range(26)]
        for number, losses in enumerate(runs):
            self.made_up(f"r{number}", [step_line(step, int(loss)) for step, loss in enumerate(losses, 1)])
        for number, words in enumerate(self.partings(*(f"r{n}" for n in range(len(runs)))), 1):
            shared = [len(os.path.commonprefix([runs[number], other])) for other in runs[:number]]
            verdict = "is identical to" if max(shared) == 8 else f"parts at step {max(shared) + 1} from"
            self.assertRegex(words, rf"{verdict} .r{shared.index(max(shared))}\b")


class Times(ReportTest):
    def test_lanes_agree_with_the_means_and_stay_few(self):
        for workers in [3, 256]:
            run = self.train(f"run{workers}", "--steps", 4, "--workers", workers, "--log-every", 2, "--quiet")
            lines = [line for line in timing(run) if line.get("steps")]
            self.assertEqual(sum(line["steps"] for line in lines), 4)
            for line in lines:
                lanes = line["lanes"]
                self.assertEqual(
                    (lanes["of"], lanes["count"], len(lanes["work"])), ("worker", workers, min(workers, 16))
                )
                self.assertLess(len(json.dumps(line)), 1500)
                for part in ["data", "compute", "waiting"] if workers == 3 else []:
                    self.assertAlmostEqual(sum(lanes[part]) / 3, line[part], delta=1e-6)
                    self.assertAlmostEqual(sum(lanes["work"]), 1, delta=1e-6)
        self.assertEqual([number // 16 for number in lanes["number"]], list(range(16)))
        busiest = sum(lanes["data"] + lanes["compute"]) / 16
        self.assertGreater(busiest, 2 * (line["data"] + line["compute"]))  # most of the workers have no grain
        labels = [label.text for label in self.report(run).all(".timeline span")]
        self.assertEqual(labels[:3] + labels[-2:-1], ["mean", "workers 0–15", "workers 16–31", "workers 240–255"])

    @needs_mpi
    def test_a_slow_rank_shows(self):
        clock = {"FAKE_CLOCK": "grain=0.01 slow=1 exchange=0.015"}
        flags = ["--steps", 1, "--batch", 6, "--grain", 1, "--workers", 3]
        page = self.report(self.train("run", *flags, ranks=3, program="lockstep-no-nvcc", env=clock))
        usual = ["", "20 ms", "33.3%", "100%"]
        self.assertEqual(
            page.rows(".workers"), [["rank 0", *usual], ["rank 1", "", "60 ms", "33.3%", "33%"], ["rank 2", *usual]]
        )
        parts = [part["title"] for part in page.all(".workers .bar")[0].all("i")]
        self.assertEqual(parts[:3], ["compute: 20 ms", "waiting: 40 ms", "exchange: 10 ms"])
        self.assertIn("wait for rank 1: it is busy for 60 ms, against their 20 ms", page.one(".straggler").text)

    def test_the_timeline_has_each_part_in_its_place(self):
        lanes = {"of": "worker", "count": 2, "number": [0, 1], "data": [0.1, 0.1], "work": [0.5, 0.5]}
        lanes |= {"compute": [0.2, 0.6], "waiting": [0.4, 0]}
        times = [
            LAUNCH | {"startup_seconds": 10, "time": 1},
            STEP | {"step": 40, "steps": 40, "elapsed": 50, "lanes": lanes},
            LAUNCH | {"step": 40, "workers": 1, "choice": "Using 1 of 2 cores."},
            STEP | {"step": 60, "steps": 20, "elapsed": 90, "validating": 12, "saving": 8},
            LAUNCH | {"step": 50, "startup_seconds": 10, "time": 2},
        ]
        page = self.report(self.made_up("run", [], times))
        mean, first, second = page.all(".lane")
        self.assertEqual(heights(mean, 0.05), {"other": 1})
        common = {"data": 0.1, "exchange": 0.2, "update": 0.1}
        self.assertEqual(heights(mean, 0.3), common | {"compute": 0.4, "waiting": 0.2})
        self.assertEqual(heights(first, 0.3), common | {"compute": 0.2, "waiting": 0.4})
        self.assertEqual(heights(second, 0.3), common | {"compute": 0.6})
        self.assertLessEqual({"validating": 0.3, "saving": 0.2}.items(), heights(first, 0.7).items())
        self.assertEqual(heights(second, 0.7), {})
        self.assertEqual([line["x1"] for line in page.all(".marks line")], ["0.00%", "50.00%", "90.00%"])
        self.assertIn("compute 24.0%", page.one(".legend").text)
        self.assertEqual(
            [row[1:] for row in page.rows(".stints")[:2]],
            [
                ["2 workers on cpu (avx2), micro-batch 8", "1–40", "50 s", "1 s", "", "moved by the planner"],
                ["1 worker on cpu (avx2), micro-batch 8", "41–60", "40 s", "1 s", "", "interrupted back to step 50"],
            ],
        )
        self.assertEqual(page.one(".planner p").text, "step 40 Using 1 of 2 cores.")

    def test_a_trial_of_one_worker_counts_for_the_first(self):
        lanes = {"count": 2, "data": [0.1, 0.1], "compute": [0.4, 0.4], "waiting": [0.2, 0.2], "work": [0.5, 0.5]}
        times = [LAUNCH | {"time": 1}, STEP | {"step": 1, "steps": 1}, STEP | {"step": 2, "steps": 1, "lanes": lanes}]
        rows = self.report(self.made_up("run", [], times)).rows(".workers")
        self.assertEqual([row[2:4] for row in rows], [["500 ms", "75.0%"], ["250 ms", "25.0%"]])

    def test_an_older_log_has_only_means(self):
        times = [LAUNCH | {"startup_seconds": 2}, STEP | {"step": 8, "samples_per_second": 64, "peak_mib": 9}]
        page = self.report(self.made_up("run", [], times))
        self.assertEqual(heights(page.one(".lane"), 0.6)["compute"], 0.4)
        self.assertEqual(page.rows("#runs")[0][7:], ["1 s", "64"])

    def test_many_launches_keep_the_first_and_the_last(self):
        rows = self.report(self.made_up("run", [], [LAUNCH | {"startup_seconds": 1}] * 100)).rows(".stints")
        self.assertEqual([row[0] for row in rows], [*map(str, range(1, 13)), "76 more", *map(str, range(89, 101))])

    def test_shares_that_keep_moving_do_not_crowd_out_the_choice(self):
        times = [LAUNCH, *(LAUNCH | {"step": n, "choice" if n == 20 else "shares": f"Words {n}."} for n in range(40))]
        said = [words.text for words in self.report(self.made_up("run", [], times)).all(".planner p")]
        self.assertEqual(said, ["step 20 Words 20.", "step 39 Words 39. The shares moved 39 times."])

    def test_the_planners_own_words(self):
        clock = {"FAKE_CLOCK": "grain=0.001 crowding=0.1"}
        run = self.train("run", "--steps", 200, "--cores", 2, program="lockstep-no-nvcc", env=clock)
        choice = [line["choice"] for line in timing(run) if "choice" in line][-1]
        self.assertIn("Using 1 of 2 cores", choice)
        page = self.report(run)
        self.assertIn(choice, page.one(".planner").text)
        self.assertEqual([row[1][:9] for row in page.rows(".stints")], ["2 workers", "1 worker "])


class States(ReportTest):
    def test_under_way_killed_and_resumed(self):
        words = self.training("run", "--steps", 10**6, "--save-every", 3, "--workers", 1)
        process = self.start(words)
        self.await_step(process, "run", 8)
        process.send_signal(signal.SIGSTOP)
        self.addCleanup(process.kill)
        self.assertEqual(self.state("run")[0], "under way")
        process.kill()
        process.wait()
        steps = (self.folder / "run/metrics.jsonl").read_text().count('"loss"')
        for name in ["metrics.jsonl", "timing.jsonl"]:
            with open(self.folder / "run" / name, "a") as file:
                file.write('{"step": 99999, "epoch": 1, "lo')
        before = snapshot(self.folder / "run")
        self.assertEqual(self.state("run"), ["interrupted", f"{steps} of 1000000"])
        self.assertEqual(self.last.stderr, "")
        self.assertEqual(snapshot(self.folder / "run"), before)
        self.call(*words, "--stop-after", steps + 2)
        page = self.report("run")
        self.assertEqual([row[-1].split()[0] for row in page.rows(".stints")], ["interrupted", "paused"])
        self.assertRegex(self.last.stderr, r"Warning: run/timing.jsonl, line \d+: it is damaged")
        self.assertIn("goes without 1 line.", page.one(".note").text)

    def test_validating_and_saving_are_timed(self):
        run = self.train("run", "--steps", 4, "--eval-every", 2, "--save-every", 2)
        for part in ["validating", "saving"]:
            self.assertGreater(sum(line.get(part, 0) for line in timing(run)), 0)

    def test_diverged(self):
        run = self.train("run", "--steps", 30, "--lr", 1e38, "--optimizer", "sgd", "--clip", 0, expect=1)
        self.assertEqual(self.state(run), ["diverged", f"{len(log(run))} of 30"])

    def test_stopped_early(self):
        run = self.train("run", "--steps", 30, "--eval-every", 2, "--reverse-best", "--patience", 2)
        self.assertEqual(self.state(run), ["stopped early", "6 of 30"])

    def test_at_step_zero(self):
        run = self.train("run", "--steps", 5, "--stop-after", 0)
        self.assertEqual(self.state(run), ["paused", "0 of 5"])
        self.assertIn("no step yet in common", self.partings(run, run)[0])
        self.assertIn("No step has been logged", self.report(self.made_up("bare", None)).text)


class Input(ReportTest):
    def test_any_text_stays_text(self):
        name = f"{HOSTILE}</title><script>x</script>"
        lines = [step_line(1, phase=name, fingerprint=HOSTILE), {"step": 1, f"valid_{name}": 1, name: name}]
        times = [LAUNCH | {"device": HOSTILE, "isa": "<b>"}, LAUNCH | {"choice": name}, STEP | {"step": 1, "end": name}]
        self.made_up(name, lines, times, name, **{name: [name], "best-metric": name, "shared": name})
        self.made_up("other", [step_line(1)], shared=name)
        with open(self.folder / name / "timing.jsonl", "a") as file:
            file.write(f"{name}\n")
        page = self.report(name, "other")
        self.assertEqual(page.all("title")[0].text, f"{name} and 1 more · lockstep report")
        self.assertEqual(page.rows("#runs")[0][:2], [f"A{name}", name])
        self.assertEqual(page.charts()[f"valid_{name}"].all("svg")[0]["aria-label"], f"valid_{name} by step")
        self.assertIn(f"loss ({name})", page.charts())
        self.assertEqual(page.terms("#scores")[name], name)
        self.assertEqual(page.terms("#shared")["shared"], name)
        self.assertIn([name, json.dumps([name]), "unset"], page.rows("#differing"))
        self.assertIn(HOSTILE, page.rows(".stints")[0][1])
        self.assertIn(name, page.all(".planner p")[0].text)
        self.assertIn(name, page.one(".note").text)

    def test_bytes_that_are_not_text(self):
        name = os.fsdecode(b"caf\xe9<\xc3 \xc3\xa9\x1b\xe2\x80\xae\xed\xa0")
        self.made_up(name, [])
        self.assertRegex(self.report(name).rows("#runs")[0][0], "^Acaf\ufffd<\ufffd é\ufffd{3,4}$")

    def test_a_copy_with_other_line_endings_is_the_same_run(self):
        run = self.made_up("a", [step_line(1), step_line(2)])
        shutil.copytree(run, self.folder / "b")
        self.write(
            "b/metrics.jsonl", b"\xef\xbb\xbf" + (run / "metrics.jsonl").read_bytes().replace(b"\n", b"\r\n")[:-2]
        )
        self.assertIn("is identical to", self.partings("a", "b")[0])

    def test_a_damaged_line_is_named_and_the_old_page_stays(self):
        good = json.dumps(step_line(1))
        self.made_up("run", [])
        self.write("report.html", "old")
        damaged = ['{"step": 2, "lo', "[]", '{"step": -1}', '{"step": 1.5}', '{"step": 1, "step": 2}', '{"a\0": 1}']
        for line in [*damaged, "[" * 100_000]:
            self.write("run/metrics.jsonl", f"{good}\n" * 100 + f"{line}\n")
            self.refused(["report", "run"], "run/metrics.jsonl, line 101:", "without that line")
        self.assertEqual(self.call("report", "run", "--out", "-", expect=2).stdout, "")
        self.assertEqual([path.read_text() for path in self.folder.glob("report*")], ["old"])

    def test_limits(self):
        run = self.made_up("run", [{"step": 1, "x" * 201: 1} | {f"m{n}": n for n in range(120)}])
        page = self.report(run)
        self.assertEqual(list(page.charts()), [f"m{n}" for n in range(100)])
        self.assertIn("logs more than this page shows", page.one(".note").text)
        self.made_up("run", [step_line(1)])
        self.assertEqual(self.report(*["run"] * 64).rows("#runs")[-1][0], "BLrun")
        self.refused(["report", *["run"] * 65], "from 1 to 64 runs")
        self.made_up("run", [step_line(1, note="x" * (256 << 10))])
        self.refused(["report", "run"], "line 1:", "256 KiB")
        self.write("run/metrics.jsonl", b"x" * (65 << 20))
        self.refused(["report", "run"], "line 1:", "256 KiB")
        (run / "metrics.jsonl").unlink()
        os.mkfifo(run / "metrics.jsonl")
        self.refused(["report", "run"], "is a pipe")

    def test_where_the_page_goes(self):
        self.made_up("run", [step_line(1)])
        self.assertIn("Wrote report.html", self.call("report", "run").stdout)
        page = (self.folder / "report.html").read_text()
        for words in ["run --out -", "--out=- run", "-out - run --OUT=-", "run --out /dev/stdout"]:
            self.assertEqual(self.call("report", *words.split()).stdout, page)
        (self.folder / "link.html").symlink_to(self.write("real.html", "old"))
        for name, written in {"link.html": "real.html", "run/page.html": "run/page.html"}.items():
            self.call("report", "run", "--out", name)
            self.assertEqual((self.folder / written).read_text(), page)
        self.assertIn("No space left", self.call("report", "run", "--out", "/dev/full", expect=1).stderr)
        refusals = {
            "": "name one or more runs",
            "run nowhere": "nowhere is not a run",
            "run --out": "--out needs",
            "run --ou x": "did you mean --out",
            "run --out a --out b": "two different values",
            "run --out missing/page.html": "cannot write missing/page.html",
            "run --out run": "takes a file's name",
        }
        for words, phrase in refusals.items():
            self.refused(["report", *words.split()], phrase)

    def test_a_file_in_a_folder_of_data_is_never_replaced(self):
        self.train("of-folder", "--steps", 1, data=self.write("texts/a.txt", self.text.read_text()).parent)
        self.refused(["report", "of-folder", "--out", "texts/a.txt"], "a file of the data folder")

    def test_a_runs_files_are_never_replaced(self):
        run, other = self.train("run", "--steps", 1), self.made_up("other", [])
        (self.folder / "link.html").symlink_to(run / "metrics.jsonl")
        before = snapshot(self.folder)
        for path in [*snapshot(run), run / "checkpoints/step-00000009.safetensors", other / "timing.jsonl", self.text]:
            self.refused(["report", run, "--out", path], " overwrite ")
        self.refused(["report", other, "--out", "link.html"], "could overwrite")
        self.assertEqual(snapshot(self.folder), before)
