"""As much of the Hugging Face Hub as its client needs, on loopback."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN, COMMIT = "hf_dummy", "a" * 40


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.messages, self.broken_file = {}, {}, [], None


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, content=None, status=200, **headers):
        content = content if isinstance(content, bytes) else json.dumps({} if content is None else content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        if path == "/api/models":
            return self.answer([{"id": repo} for repo in hub.repos if repo.startswith("sb3/")])
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(revision|resolve)/[^/]+/?(.*)", path)
        if not match or match[1] not in hub.repos:
            return self.answer({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        files = hub.repos[match[1]]
        if match[2] == "revision":
            return self.answer({"id": match[1], "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]})
        if match[3] == hub.broken_file and self.command == "GET":
            return self.answer({"error": "gone away"}, 410)
        return self.answer(files[match[3]], X_Repo_Commit=COMMIT, ETag=hashlib.sha256(files[match[3]]).hexdigest())

    do_HEAD = do_GET

    def do_PUT(self):
        self.server.blobs[self.path.rpartition("/")[2]] = self.body()
        self.answer()

    def do_POST(self):
        hub, path, body = self.server, urlsplit(self.path).path, self.body()
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.answer({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            repo = "{organization}/{name}".format(**json.loads(body))
            hub.repos.setdefault(repo, {})
            return self.answer({"url": f"{hub.url}/{repo}"})
        if "/preupload/" in path:
            names = [file["path"] for file in json.loads(body)["files"]]
            modes = ["lfs" if name.endswith((".zip", ".mp4", ".pkl")) else "regular" for name in names]
            files = [{"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in zip(names, modes, strict=True)]
            return self.answer({"files": files})
        if path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            uploads = [item | {"actions": {"upload": {"href": f"{hub.url}/blobs/{item['oid']}"}}} for item in objects]
            return self.answer({"transfer": "basic", "objects": uploads})
        if match := re.fullmatch(r"/api/models/(.+)/commit/main", path):
            header, *files = (json.loads(line)["value"] for line in body.splitlines())
            hub.messages.append(header["summary"])
            for file in files:
                content = hub.blobs[file["oid"]] if "oid" in file else base64.b64decode(file["content"])
                hub.repos[match[1]][file["path"]] = content
            return self.answer({"commitUrl": f"{hub.url}/{match[1]}/commit/{COMMIT}", "commitOid": COMMIT})
        return self.answer()
