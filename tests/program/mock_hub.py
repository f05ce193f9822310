"""The part of the Hugging Face hub that serves files, and the store that it sends large ones to, on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

LARGE = (".safetensors", ".model", ".bin")


def etag(name, content):
    if name.endswith(LARGE):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, headers, body=b"", sent=None):
        self.send_response(status)
        headers = {} if status >= 400 and self.server.hub.is_mirror else headers
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, path = self.server.hub, urlsplit(self.path).path[1:]
        role = "hub again" if self.path.endswith("?cached") else self.server.role
        hub.requests.append((role, self.command, path, self.headers.get("Authorization")))
        if self.server.role == "store":
            return self.serve_large(hub, hub.blobs[path])
        model, _, rest = path.partition("/resolve/")
        revision, _, name = rest.partition("/")
        if model in hub.renamed:
            return self.reply(307, {"Location": f"/{hub.renamed[model]}/resolve/{rest}"})
        if model not in hub.models or hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if revision not in ("main", hub.commit):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        file, headers = hub.models[model] / name, {"X-Repo-Commit": hub.commit}
        if not file.exists():
            return self.reply(404, {**headers, "X-Error-Code": "EntryNotFound"})
        content = file.read_bytes()
        tag = hub.etags.get(name, etag(name, content))
        if name == "tokenizer_config.json" and "?" not in self.path:  # a redirect that describes it, without a size
            return self.reply(307, {**headers, "X-Linked-Etag": f'"{tag}"', "Location": f"/{path}?cached"})
        if not name.endswith(LARGE):
            return self.reply(200, {**headers, "ETag": f'W/"{tag}"'}, content)
        hub.blobs[tag] = content
        linked = {"X-Linked-Etag": f'"{tag}"', "X-Linked-Size": len(content)}
        return self.reply(302, {**headers, **linked, "Location": f"{hub.store_url}/{tag}?signed=1"})

    def serve_large(self, hub, content):
        hub.gate.wait(60)
        if self.command == "GET" and hub.refuses():
            return self.reply(403, {})
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.has_ranges else 0
        hub.offsets.append(first)
        ranged = {"Content-Range": f"bytes {first}-{len(content) - 1}/{len(content)}"} if first else {}
        return self.reply(
            206 if first else 200, ranged, hub.garble(content[first:]), hub.cuts.pop(0) if hub.cuts else None
        )


class MockHub:
    def __init__(self, test, tls=None):
        self.models, self.renamed, self.etags, self.blobs = {}, {}, {}, {}
        self.commit, self.token, self.is_mirror = "c0" * 20, None, False
        self.requests, self.offsets = [], []
        # Faults of the store: replies that stop after so many bytes, changed bytes, refusals, and a wait.
        self.cuts, self.has_ranges, self.garble, self.refuses = [], True, lambda content: content, lambda: False
        self.gate = threading.Event()
        self.gate.set()
        self.url, self.store_url = self.serve(test, "hub", tls), self.serve(test, "store", None)

    def serve(self, test, role, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        test.addCleanup(server.server_close)
        test.addCleanup(server.shutdown)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def fetched(self):
        """The files whose bytes were asked for."""
        return sorted(path.split("/")[-1] for role, verb, path, _ in self.requests if (role, verb) == ("hub", "GET"))

    def variables(self, home):
        """An environment with nothing of the user's own: no token, cache or proxy."""
        unset = "HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HUB_OFFLINE TRANSFORMERS_OFFLINE HF_TOKEN HUGGING_FACE_HUB_TOKEN"
        unset += " HF_TOKEN_PATH HF_HUB_DISABLE_IMPLICIT_TOKEN"
        return {
            **dict.fromkeys(unset.split(), ""),
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(home),
            "no_proxy": "127.0.0.1",
        }
