"""Serves as much of the Hugging Face Hub's API as its client needs to push and fetch a repo, on loopback."""

import base64
import hashlib
import json
import re
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_dummy"  # The only one that may write.
COMMIT = "a" * 40  # Every repo is always at this one.

_REPO_INFO = re.compile(r"/api/models/(?P<repo>[^/]+/[^/]+)/revision/[^/]+")
_REPO_FILE = re.compile(r"/(?P<repo>[^/]+/[^/]+)/resolve/[^/]+/(?P<name>.+)")
_REPO_TREE = re.compile(r"/api/models/(?P<repo>[^/]+/[^/]+)/tree/main")
_REPO_COMMIT = re.compile(r"/api/models/(?P<repo>.+)/commit/main")
_LFS_SUFFIXES = (".zip", ".mp4", ".pkl")


class FakeHub(ThreadingHTTPServer):
    """A Hub that holds its repos in memory, where a test can read and change them."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos: dict[str, dict[str, bytes]] = {}  # For each repo, the content of each file.
        self.lfs_blobs: dict[str, bytes] = {}  # Large files by their hash, which are uploaded ahead of a commit.
        self.commit_messages: list[str] = []
        self.broken_file: str | None = None  # A file of this name is listed, but fails to download.
        self.gated_repos: set[str] = set()  # These are listed, but their files are refused.
        self.stalls: list[str] = []  # For each, one request whose path contains it gets no answer.
        self.is_closed = threading.Event()

    def server_close(self):
        self.is_closed.set()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: FakeHub

    def log_message(self, *_):
        pass

    def parse_request(self):
        """Every request passes through here, and is answered only if this returns true."""
        if not super().parse_request():
            return False
        for text in self.server.stalls:
            if text in self.path:
                self.server.stalls.remove(text)
                self.server.is_closed.wait()
                return False
        return True

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        info_request = _REPO_INFO.fullmatch(path)
        file_request = _REPO_FILE.fullmatch(path)
        tree_request = _REPO_TREE.fullmatch(path)
        if path == "/api/models":
            self._send_json([{"id": repo} for repo in self.server.repos if repo.startswith("sb3/")])
        elif info_request and info_request["repo"] in self.server.repos:
            self._send_repo_info(info_request["repo"])
        elif tree_request and tree_request["repo"] in self.server.repos:
            self._send_tree(tree_request["repo"])
        elif file_request and file_request["repo"] in self.server.gated_repos:
            self._send_json({"error": "Access is restricted"}, HTTPStatus.FORBIDDEN, {"X-Error-Code": "GatedRepo"})
        elif file_request and file_request["repo"] in self.server.repos:
            self._send_file(file_request["repo"], file_request["name"])
        else:
            self._send_json({"error": "Repository not found"}, HTTPStatus.NOT_FOUND, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def do_PUT(self):
        blob_hash = self.path.rpartition("/")[2]
        self.server.lfs_blobs[blob_hash] = self._read_body()
        self._send_json({})

    def do_POST(self):
        path = urlsplit(self.path).path
        body = self._read_body()
        commit_request = _REPO_COMMIT.fullmatch(path)
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            self._send_json({"error": "Invalid credentials"}, HTTPStatus.UNAUTHORIZED)
        elif path == "/api/repos/create":
            self._create_repo(json.loads(body))
        elif "/preupload/" in path:
            self._send_upload_modes(json.loads(body)["files"])
        elif path.endswith("/objects/batch"):
            self._send_upload_urls(json.loads(body)["objects"])
        elif commit_request:
            self._commit(commit_request["repo"], body)
        else:
            self._send_json({})

    def _send_repo_info(self, repo):
        files = [{"rfilename": name} for name in self.server.repos[repo]]
        self._send_json({"id": repo, "sha": COMMIT, "siblings": files})

    def _send_tree(self, repo):
        files = self.server.repos[repo].items()
        self._send_json(
            [{"type": "file", "path": name, "size": len(content), "oid": COMMIT} for name, content in files]
        )

    def _send_file(self, repo, name):
        if name == self.server.broken_file and self.command == "GET":
            self._send_json({"error": "gone away"}, HTTPStatus.GONE)
            return
        content = self.server.repos[repo][name]
        self._send(content, HTTPStatus.OK, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content).hexdigest()})

    def _create_repo(self, request):
        repo = f"{request['organization']}/{request['name']}"
        self.server.repos.setdefault(repo, {})
        self._send_json({"url": f"{self.server.url}/{repo}"})

    def _send_upload_modes(self, files):
        """Tell the client which files to upload through Git LFS, and which to send within the commit."""
        answers = []
        for file in files:
            mode = "lfs" if file["path"].endswith(_LFS_SUFFIXES) else "regular"
            answers.append({"path": file["path"], "uploadMode": mode, "shouldIgnore": False})
        self._send_json({"files": answers})

    def _send_upload_urls(self, blobs):
        for blob in blobs:
            blob["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{blob['oid']}"}}
        self._send_json({"transfer": "basic", "objects": blobs})

    def _commit(self, repo, body):
        """Apply a commit, which comes as JSON lines: a header, and then a line for each file."""
        header, *operations = [json.loads(line) for line in body.splitlines()]
        self.server.commit_messages.append(header["value"]["summary"])
        files = self.server.repos[repo]
        for operation in operations:
            file = operation["value"]
            if operation["key"] == "deletedFile":
                del files[file["path"]]
            elif operation["key"] == "lfsFile":
                files[file["path"]] = self.server.lfs_blobs[file["oid"]]
            else:
                files[file["path"]] = base64.b64decode(file["content"])
        self._send_json({"commitUrl": f"{self.server.url}/{repo}/commit/{COMMIT}", "commitOid": COMMIT})

    def _read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def _send_json(self, data, status=HTTPStatus.OK, headers=None):
        self._send(json.dumps(data).encode(), status, headers or {})

    def _send(self, content, status, headers):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)
