"""As much of the Hub's HTTP interface as pushing and loading need, in memory, on the loopback address."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_made_up"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.large_files, self.private = {}, {}, {}
        self.refuse_once = set()  # repositories whose next commit fails

    def revision(self, name):
        return hashlib.sha1(repr(sorted(self.repositories[name].items())).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        name, action, rest = re.match(
            r"(?:/api/models|/api/datasets|/datasets)?/([^/]*/?[^/]*)/?(\w*)/?(.*)", path
        ).groups()
        if name not in hub.repositories:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        files, revision, file = hub.repositories[name], hub.revision(name), rest.partition("/")[2]
        if action in ("", "revision"):
            return self.reply({"id": name, "sha": revision, "siblings": [{"rfilename": file} for file in files]})
        if action == "tree" and not file:
            return self.reply([{"type": "file", "path": file, "size": len(files[file]), "oid": "0"} for file in files])
        if action == "resolve" and file in files:
            return self.reply(files[file], ETag=f'"{hashlib.sha1(files[file]).hexdigest()}"', X_Repo_Commit=revision)
        return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=revision)

    def do_HEAD(self):
        self.do_GET()

    def do_PUT(self):
        self.server.large_files[self.path.rpartition("/")[2]] = self.body()
        self.reply({})

    def do_POST(self):
        hub, path, body = self.server, urlsplit(self.path).path, self.body()
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid token"}, 401)
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization'] or 'me'}/{asked['name']}"
            hub.repositories.setdefault(name, {})
            hub.private.setdefault(name, bool(asked.get("private")) or asked.get("visibility") == "private")
            return self.reply({"url": f"{hub.address}/{'datasets/' * (asked.get('type') == 'dataset')}{name}"})
        if "/preupload/" in path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = ["lfs" if file.endswith((".safetensors", ".parquet")) else "regular" for file in paths]
            files = [
                {"path": file, "uploadMode": mode, "shouldIgnore": False}
                for file, mode in zip(paths, modes, strict=True)
            ]
            return self.reply({"files": files})
        if path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            places = [
                item | {"actions": {"upload": {"href": f"{hub.address}/large/{item['oid']}"}}} for item in objects
            ]
            return self.reply({"objects": places})
        return self.commit("/".join(path.split("/")[3:5]), body) if "/commit/" in path else self.reply({})

    def commit(self, name, body):
        hub = self.server
        if name in hub.refuse_once:
            hub.refuse_once.remove(name)
            return self.reply({"error": "Out of storage"}, 403)
        for line in map(json.loads, body.splitlines()):
            entry = line["value"]
            if line["key"] in ("file", "lfsFile"):
                content = hub.large_files[entry["oid"]] if "oid" in entry else base64.b64decode(entry["content"])
                hub.repositories[name][entry["path"]] = content
        return self.reply(
            {"commitUrl": f"{hub.address}/{name}/commit/{hub.revision(name)}", "commitOid": hub.revision(name)}
        )
