"""Names on the hub: the cache, its variables, and downloads from a mock."""

import os
import shutil
import ssl
import subprocess
import time
import unittest
from unittest import mock

from mock_hub import MockHub, etag
from models import ModelTest, write_t5
from support import BUILD, needs_mpi

FILES = ["config.json", "model.safetensors", "spiece.model", "tokenizer_config.json"]
NAME = "someone/small"


@unittest.skipUnless((BUILD / "liblockstep-http.so").exists(), "no libcurl")
class Downloads(ModelTest):
    def setUp(self):
        super().setUp()
        self.model = self.folder / "model"
        write_t5(self.model, pieces=True)
        self.hub = MockHub(self)
        self.hub.models[NAME] = self.model
        self.env = self.hub.variables(self.folder / "home")
        self.cached = self.folder / "home/hub/models--someone--small"
        self.snapshot = self.cached / "snapshots" / self.hub.commit

    def assert_cached(self):
        for name in FILES:
            content = (self.model / name).read_bytes()
            self.assertEqual(os.readlink(self.snapshot / name), f"../../blobs/{etag(name, content)}")
            self.assertEqual((self.snapshot / name).read_bytes(), content)
        self.assertEqual(len(list((self.cached / "blobs").iterdir())), len(FILES))
        self.assertEqual((self.cached / "refs/main").read_text(), self.hub.commit)

    def test_only_what_is_missing_is_downloaded(self):
        run = self.tune(NAME)
        self.assertIn(f"Downloading model.safetensors of {NAME}", self.last.stderr)
        self.assert_cached()
        self.assertEqual(self.hub.fetched(), FILES)
        self.assertTrue((self.cached / ".no_exist" / self.hub.commit / "tokenizer.json").exists())
        self.assert_same_run(run, self.tune(self.model, "from-folder"))

        self.hub.requests.clear()
        self.tune(NAME, "again")
        self.assertEqual(self.hub.requests, [])
        (self.snapshot / "spiece.model").resolve().unlink()
        (self.snapshot / "config.json").unlink()
        self.tune(NAME, "mended")
        self.assertEqual(self.hub.fetched(), ["spiece.model"])
        self.assert_cached()
        blob = (self.snapshot / "model.safetensors").resolve()
        blob.write_bytes(b"damaged")
        self.refused(self.tuning(NAME, "damaged"), f"remove {blob},")

    def test_shards_and_a_renamed_model(self):
        self.hub.models["someone/sharded"] = self.folder / "sharded"
        self.hub.renamed["old-name"] = "someone/sharded"
        write_t5(self.folder / "sharded", pieces=True, shards=3)
        self.assert_same_run(self.tune(self.model), self.tune("old-name", "from-hub"))

    def test_a_mirror_that_gives_no_reasons(self):
        self.hub.is_mirror = True
        self.refused(self.tuning("someone/other"), "no such model")
        self.tune(NAME)
        self.assert_cached()
        self.assertFalse((self.cached / ".no_exist").exists())

    def test_the_usual_names_need_no_owner(self):
        self.hub.models = {"google-t5/t5-base": self.model, "google/flan-t5-small": self.model}
        self.tune("flan-t5-small", "flan")
        run = self.tune("t5-base")
        self.assertIn("Model:   google-t5/t5-base, at the commit c0c0c0c\n", self.last.stderr)
        cache = self.cached.parent
        (cache / "models--google-t5--t5-base").rename(cache / "models--t5-base")  # as transformers files it
        self.assert_same_run(run, self.tune("t5-base", "offline", env={"HF_HUB_OFFLINE": "1"}))

    def test_where_the_cache_lies(self):
        root = self.folder
        for number, (env, flags, cache) in enumerate(
            [
                ({"HF_HOME": "", "XDG_CACHE_HOME": ""}, [], ".cache/huggingface/hub"),
                ({"HF_HOME": "", "XDG_CACHE_HOME": f"{root}/x"}, [], "x/huggingface/hub"),
                ({"HF_HOME": "~/a", "XDG_CACHE_HOME": f"{root}/x"}, [], "a/hub"),
                ({"HUGGINGFACE_HUB_CACHE": "$HOME/b"}, [], "b"),
                ({"HF_HUB_CACHE": "${HOME}/c$", "HUGGINGFACE_HUB_CACHE": "b"}, [], "c$"),
                ({"HF_HUB_CACHE": "c"}, ["--cache_dir", "d"], "d"),
            ]
        ):
            self.tune(NAME, f"run{number}", *flags, env={"HOME": str(root), **env})
            self.assertTrue((root / cache / self.cached.name / "refs/main").exists(), cache)

    def test_the_token_goes_to_the_hub_alone(self):
        self.hub.token = "hf_secret"
        self.refused(self.tuning(NAME), "no such model", "HF_TOKEN")
        self.write("home/token", "hf_secret\r\n")
        self.refused(self.tuning(NAME), "HTTP 401", env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"})
        self.assertNotIn("hf_other", self.refused(self.tuning(NAME), "must give access", env={"HF_TOKEN": "hf_other"}))
        self.refused(self.tuning(NAME), "not one word", env={"HF_TOKEN": "hf_secret\r\nX-Other: 1"})
        self.hub.requests.clear()
        self.tune(NAME)
        sent = {(role, token) for role, _, _, token in self.hub.requests}
        self.assertEqual(sent, {("hub", "Bearer hf_secret"), ("hub again", "Bearer hf_secret"), ("store", None)})

    def test_a_proxy(self):
        proxy = MockHub(self)
        proxy.models = self.hub.models
        self.hub.models = {}
        self.refused(self.tuning("someone/other"), "no such model", env={"http_proxy": proxy.url, "no_proxy": "none"})
        self.assertEqual((len(proxy.requests), len(self.hub.requests)), (1, 0))

    @unittest.skipUnless(shutil.which("openssl"), "no openssl")
    def test_certificates_are_checked_and_https_is_never_left(self):
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub"
        more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run([*making.split(), *more], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        hub = MockHub(self, tls)
        hub.models = self.hub.models
        self.env = hub.variables(self.folder / "home")
        self.refused(self.tuning(NAME), "certificate", "SSL_CERT_FILE")
        bundles = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
        for name in bundles:
            env = {**dict.fromkeys(bundles, ""), name: str(certificate)}
            self.refused(self.tuning(NAME), hub.store_url, "does not start with https://", env=env)
        self.assertEqual({role for role, *_ in hub.requests}, {"hub", "hub again"})

    def test_a_broken_download_goes_on_where_it_stopped(self):
        self.hub.cuts = [None, 1000, 500]
        self.hub.refuses = lambda: len(self.hub.offsets) == 3
        self.refused(self.tuning(NAME), "cannot get model.safetensors", "403")
        self.assertFalse((self.snapshot / "model.safetensors").exists())
        self.hub.refuses = lambda: False
        self.tune(NAME)
        self.assertEqual(self.hub.offsets, [0, 0, 1000, 1500])
        self.assert_cached()

    def test_progress_on_a_terminal(self):
        self.hub.refuses = lambda: time.sleep(0.15)
        for hidden in ["", "1"]:
            screen, terminal = os.openpty()
            env = {**os.environ, **self.env, "HF_HOME": f"home{hidden}", "HF_HUB_DISABLE_PROGRESS_BARS": hidden}
            subprocess.run(self.command(*self.tuning(NAME, f"run{hidden}")), cwd=self.folder, env=env, stderr=terminal)
            shown = os.read(screen, 1 << 16)
            os.close(screen)
            os.close(terminal)
            self.assertEqual([b"Downloading spiece.model" in shown, b"\r  0 MiB, " in shown], [True, not hidden])

    def test_a_store_without_ranges(self):
        self.hub.cuts, self.hub.has_ranges = [None, 1000], False
        self.tune(NAME)
        self.assert_cached()

    def test_damaged_bytes_never_enter_the_cache(self):
        for garble in [lambda content: b"?" + content[1:], lambda content: content[1:], lambda content: content * 2]:
            self.hub.garble = garble
            self.refused(self.tuning(NAME), "spiece.model", "came damaged")
            self.assertFalse((self.snapshot / "spiece.model").exists())
        self.hub.garble = lambda content: content
        self.tune(NAME)
        self.assert_cached()

    def test_a_reply_cannot_name_a_path(self):
        self.hub.etags["config.json"] = "../../../../outside"
        self.refused(self.tuning(NAME), "does not answer as a Hugging Face hub")
        self.hub.etags, self.hub.commit = {}, "../../outside"
        self.refused(self.tuning(NAME), "does not answer as a Hugging Face hub")
        self.assertFalse((self.folder / "home").exists())

    def test_several_processes_download_each_file_once(self):
        self.hub.gate.clear()
        with mock.patch.dict(os.environ, self.env):
            processes = [self.start(self.tuning(NAME, f"run{i}")) for i in range(3)]
        while sum(path.endswith("spiece.model") for _, _, path, _ in self.hub.requests) < 4:  # three ask, and one gets
            self.assertTrue(all(process.poll() is None for process in processes))
            time.sleep(0.005)
        self.hub.gate.set()
        self.assertEqual([process.wait() for process in processes], [0] * 3)
        self.assertEqual(self.hub.fetched(), FILES)
        self.assert_cached()

    @needs_mpi
    def test_ranks_share_a_download(self):
        words = self.tuning(NAME)
        words[words.index("--workers") + 1] = 2
        self.call(*words, ranks=2)
        self.assertEqual(self.hub.fetched(), FILES)
        self.assert_same_run(self.folder / "run", self.tune(self.model, "alone"))

    def test_a_run_needs_neither_the_cache_nor_the_network(self):
        whole = self.tune(NAME, "whole")
        run = self.tune(NAME, "run", "--stop-after", 1)
        shutil.rmtree(self.folder / "home")
        self.hub.requests.clear()
        self.assert_same_run(whole, self.tune(NAME))
        self.assertIn("no longer on this machine", self.last.stderr)
        self.call("eval", run)
        self.call("predict", run, "--prompt", "the results")
        self.assertEqual(self.hub.requests, [])
        self.refused(self.tuning("someone/other"), "no such model")

        self.tune(NAME, "run", "--lr", 0.5, "--overwrite")  # which has to start afresh
        self.assert_same_run(run, self.tune(self.model, "fresh", "--lr", 0.5))

    def test_names_that_cannot_be_had(self):
        self.refused(self.tuning("someone/smal"), "someone/smal", "no such folder", "no such model")
        self.hub.requests.clear()
        for name in ["../gone", "a/b/c", "/gone", "two words", "a--b", "a/b?c"]:
            self.refused(self.tuning(name), name, "no such folder")
        for variable, value in [("HF_HUB_OFFLINE", "1"), ("HF_HUB_OFFLINE", "True"), ("TRANSFORMERS_OFFLINE", "yes")]:
            self.refused(self.tuning(NAME), variable, self.cached, f"hf download {NAME}", env={variable: value})
        self.assertEqual(self.hub.requests, [])
        self.assertEqual([path.name for path in self.folder.iterdir() if path.name in ("home", "run")], [])
        self.tune(NAME, env={"HF_HUB_OFFLINE": "0"})
        (self.snapshot / "model.safetensors").unlink()
        self.refused(self.tuning(NAME, "other"), "lacks model.safetensors", env={"HF_HUB_OFFLINE": "1"})

    def test_another_architecture_is_refused_before_its_weights_come(self):
        write_t5(self.model, model_type="bart")
        self.refused(self.tuning(NAME), "bart")
        self.assertEqual(self.hub.fetched(), ["config.json"])

    def test_bad_data_is_named_before_any_download(self):
        self.pairs = self.write("pairs.csv", "question,target\na,b\n")
        self.refused(self.tuning(NAME), "there is no column input")
        self.write("table.csv", "a,b\n1,2\n3,4\n5\n")
        for table, cause in [("absent.csv", "is missing"), ("table.csv", "table.csv, line 4")]:
            self.pairs = self.write("questions.tsv", f"utterance\tcontext\ttargetValue\nwho?\t{table}\t1\n")
            self.refused(self.tuning(NAME), cause)
        self.assertEqual(self.hub.fetched(), [])

    def test_a_pickled_model_is_converted_outside_the_cache(self):
        run = self.tune(self.model)
        self.pickle(self.model, write_t5(self.model, pieces=True))
        self.convert(self.refused(self.tuning(NAME, "converted"), "--model small-safetensors"))
        self.assert_same_run(run, self.tune("small-safetensors", "converted"))
        self.assertFalse((self.snapshot / "model.safetensors").exists())
