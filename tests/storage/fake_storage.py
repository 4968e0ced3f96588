"""As much of Google Cloud Storage's JSON API as gcsfs and TensorStore use, in memory."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, quote, unquote, urlsplit

BUCKET = "team"
_ROUTE = re.compile(
    r"(?:/upload|/download)?/storage/v1/b/([^/]+)(/o)?(?:/([^/]+))?(?:/(\w+)To(?:/b/\w+)?/o/(.+))?/?"
)


class Storage(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, delay=0.0):
        """Each request is held for `delay` seconds."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.delay = f"http://127.0.0.1:{self.server_port}", delay
        self.objects, self.generations, self.uploads = {}, {}, {}
        self.lock, self._clock = threading.Lock(), count(1)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self):
        """These variables send every client here, and let none look for a key."""
        return {
            "STORAGE_EMULATOR_HOST": self.url,
            "FSSPEC_GS_TOKEN": "anon",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "TENSORSTORE_GCS_HTTP_URL": self.url,
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "NO_GCE_CHECK": "true",
        }

    def put(self, name, data):
        self.objects[name], self.generations[name] = data, next(self._clock)
        return self.describe(name)

    def describe(self, name):
        sizes = {"size": str(len(self.objects[name])), "generation": str(self.generations[name])}
        return {"kind": "storage#object", "bucket": BUCKET, "name": name} | sizes

    def listing(self, prefix, delimiter):
        names = [name for name in sorted(self.objects) if name.startswith(prefix)]
        rests = {name: name.removeprefix(prefix).partition(delimiter or "\0") for name in names}
        return {
            "items": [self.describe(name) for name in names if not rests[name][1]],
            "prefixes": sorted({prefix + first + cut for first, cut, _ in rests.values() if cut}),
        }

    def handle_error(self, *_):
        """Tests kill their clients."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay)
        with self.server.lock:
            status, content, headers = self._answer(self.server, body)
        if isinstance(content, dict):
            content, headers = json.dumps(content).encode(), {"Content-Type": "application/json"}
        self.send_response(status)
        for header in (headers | {"Content-Length": len(content)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def _answer(self, store, body):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        bucket, has_objects, name, verb, target = _ROUTE.fullmatch(url.path).groups()
        name, kind = unquote(name or "") or query.get("name"), query.get("uploadType")
        if bucket != BUCKET:
            return _refusal(404)
        generation = str(store.generations[name] if name in store.objects else 0)
        if query.get("ifGenerationMatch", generation) != generation:
            return _refusal(412)
        if kind:
            return self._upload(store, kind, name, body)
        if not name:
            listing = store.listing(query.get("prefix", ""), query.get("delimiter"))
            return 200, listing if has_objects else {"name": BUCKET}, {}
        if name not in store.objects:
            return _refusal(404)
        if query.get("ifGenerationNotMatch") == generation:
            return 304, b"", {}
        if verb:
            data = store.objects.pop(name) if verb == "move" else store.objects[name]
            return 200, store.put(unquote(target), data) | {"done": True}, {}
        if self.command == "DELETE":
            del store.objects[name]
            return 204, b"", {}
        if query.get("alt") != "media":
            return 200, store.describe(name), {}
        data, headers = store.objects[name], {"x-goog-generation": generation}
        if not (wanted := self.headers["Range"]):
            return 200, data, headers
        first, last = wanted.removeprefix("bytes=").split("-")
        part = range(len(data))[
            slice(int(first), int(last or len(data)) + 1) if first else slice(-int(last), None)
        ]
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{len(data)}"
        return 206, data[part.start : part.stop], headers

    def _upload(self, store, kind, name, body):
        if kind == "multipart":
            boundary = b"\n" + body.partition(b"\n")[0]
            about, data, _ = body.split(boundary)
            name, body = json.loads(about.split(b"\n\n")[1])["name"], data.split(b"\n\n", 1)[1]
        elif kind == "resumable":
            store.uploads[name := json.loads(body)["name"]] = b""
            path = f"upload/storage/v1/b/{BUCKET}/o?uploadType=piece&name={quote(name)}"
            return 200, b"", {"Location": f"{store.url}/{path}"}
        elif kind == "piece":
            store.uploads[name] = body = store.uploads[name] + body
            if self.headers["Content-Range"].rpartition("/")[2] != str(len(body)):
                return 308, b"", {"Range": f"bytes=0-{len(body) - 1}"}
        return 200, store.put(name, body), {}

    def log_message(self, *_):
        pass


def _refusal(status):
    return status, {"error": {"code": status, "message": "refused"}}, {}
