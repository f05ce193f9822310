"""As much of a Weights & Biases server as its client needs, on loopback."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = gzip.decompress(body) if self.headers.get("content-encoding") == "gzip" else body
        if self.server.refuses and self.server.refuses in self.path:
            self.answer(401, {"errors": [{"message": "user is not logged in"}]})
        else:
            self.answer(200, self.server.serve(self.path, json.loads(body)))

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.answer(200, {})

    def answer(self, status, content):
        text = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(text)))
        with contextlib.suppress(ConnectionError):  # a client that has failed is ended at once
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *words):
        pass


class Server(ThreadingHTTPServer):
    """`histories` has the rows of each entity, project and run. A path with `refuses` in it gets a 401."""

    def __init__(self, refuses=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.refuses, self.histories = f"http://127.0.0.1:{self.server_port}", refuses, {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def serve(self, path, request):
        if path.endswith("/file_stream"):
            rows = request.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            self.histories[tuple(path.split("/")[2:5])] += rows
            return {}
        query, given = request["query"], request.get("variables") or {}
        run = given.get("entity") or "me", given.get("project"), given.get("name")
        if "RunResumeStatus" in query:
            rows = self.histories.get(run)
            bucket = rows and {
                "id": "stored",
                "name": run[2],
                "config": "{}",
                "summaryMetrics": rows[-1],
                "historyTail": json.dumps(rows[-1:]),
                "historyLineCount": len(rows),
                "eventsTail": "[]",
                "eventsLineCount": 0,
                "logLineCount": 0,
                "wandbConfig": '{"t": {}}',
            }
            return {"data": {"model": {"bucket": bucket or None}}}
        if "upsertBucket" in query:
            project = {"name": run[1], "entity": {"name": run[0]}}
            self.histories.setdefault(run, [])
            return {"data": {"upsertBucket": {"bucket": {"id": "stored", "name": run[2], "project": project}}}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in given["files"]]
            return {"data": {"createRunFiles": {"runID": "stored", "uploadHeaders": [], "files": files}}}
        if "query Viewer" in query:
            return {"data": {"viewer": {"id": "1", "entity": "me", "username": "me"}}}
        return {"data": {}}
