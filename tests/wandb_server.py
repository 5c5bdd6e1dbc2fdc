"""A stand-in for W&B's server, on loopback. It keeps each run's history, and lets a run resume."""

import gzip
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "k" * 40


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.asked, self.refuses_runs = {}, Counter(), False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def curve(self, run, key):
        rows = map(json.loads, self.runs[run]["history"])
        return [(row["epoch"] + 1, row[key]) for row in rows if key in row]

    def stream(self, run, message):
        history = message.get("files", {}).get("wandb-history.jsonl")
        if history:
            self.runs[run]["history"][history["offset"] :] = history["content"]
        if message.get("complete"):
            self.runs[run]["exits"].append(message["exitcode"])
        return {"limits": {}}

    def graphql(self, query, given):
        name = re.search(r"(?:query|mutation)\s+(\w+)", query)[1]
        self.asked[name] += 1
        if name == "UpsertBucket" and self.refuses_runs:
            return 403, {"errors": [{"message": "permission denied"}]}
        answer = getattr(self, name, None)
        return 200, {"data": answer(given) if answer else {}}

    def Viewer(self, given):
        return {"viewer": {"id": "1", "entity": "lab", "username": "me", "teams": {"edges": []}}}

    def RunResumeStatus(self, given):
        if not (run := self.runs.get(given["name"])):
            return {"model": {"id": "1", "name": given["project"], "bucket": None}}
        bucket = {
            "id": given["name"], "name": given["name"], "config": run["config"],
            "historyLineCount": len(run["history"]), "historyTail": json.dumps(run["history"][-1:]),
            "eventsLineCount": 0, "eventsTail": "[]", "logLineCount": 0, "summaryMetrics": "{}",
            "wandbConfig": '{"t": 1}',
        }  # fmt: skip
        return {"model": {"id": "1", "name": given["project"], "bucket": bucket}}

    def UpsertBucket(self, given):
        name = given.get("name") or given["id"]
        run = self.runs.setdefault(name, {"history": [], "exits": []})
        run |= {key: value for key, value in given.items() if value is not None}
        project = {"id": "1", "name": run["project"], "entity": {"id": "1", "name": "lab"}}
        bucket = {"id": name, "name": name, "displayName": run["displayName"], "project": project}
        return {"upsertBucket": {"bucket": bucket}}

    def CreateRunFiles(self, given):
        files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in given["files"]]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def ArtifactType(self, given):
        return {"project": {"artifact": None}}

    def CreateArtifact(self, given):
        return {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED"}}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        status, answer = 200, {}
        if self.path == "/graphql":
            message = json.loads(body)
            status, answer = self.server.graphql(message["query"], message.get("variables"))
        elif self.path.endswith("/file_stream"):
            answer = self.server.stream(self.path.split("/")[-2], json.loads(body))
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def log_message(self, *_):
        pass
