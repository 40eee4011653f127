"""Stands in for a receiver of OTLP profiles. It decodes with OpenTelemetry's own package, holds each
request to the schema's rules and to Pyroscope's and Parca's, and appends what it found to
received.jsonl. It prints its port, and a line of input sets its answer: a status, or `partly`."""

import gzip
import hashlib
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service

FRAME_TYPES = {"native", "kernel", "cpython", "go", "rust", "jvm", "v8js", "ruby", "php", "perl"}
answer = "200"
lock = threading.Lock()


class Reader:
    def __init__(self, dictionary):
        self.dictionary = dictionary
        self.used = set()

    def get(self, table, index):
        assert index >= 0, f"a negative index into {table}"
        self.used.add((table, index))
        return getattr(self.dictionary, table + "_table")[index]

    def attributes(self, indices):
        found = [self.get("attribute", it) for it in indices]
        return {self.get("string", it.key_strindex): it.value.string_value for it in found}

    def kind(self, value_type):
        return [self.get("string", it) for it in (value_type.type_strindex, value_type.unit_strindex)]

    def frames(self, index):
        location = self.get("location", index)
        kind = self.attributes(location.attribute_indices)["profile.frame.type"]
        assert kind in FRAME_TYPES and location.lines, "a frame has no type or no name"
        ids = {}
        if location.mapping_index:
            mapping = self.get("mapping", location.mapping_index)
            ids = self.attributes(mapping.attribute_indices)
            assert any(it.startswith("process.executable.build_id.") for it in ids), "no build id"
            assert mapping.memory_start <= location.address < mapping.memory_limit
            assert self.get("string", mapping.filename_strindex)
        for line in location.lines:
            function = self.get("function", line.function_index)
            name, file = (self.get("string", it) for it in (function.name_strindex, function.filename_strindex))
            assert name, "a function has no name"
            yield {"name": name, "file": file, "type": kind, "ids": ids}

    def samples(self, profile):
        kind, period_kind = self.kind(profile.sample_type), self.kind(profile.period_type)
        assert all(period_kind), "Parca requires a period's type"
        is_cpu = kind == ["samples", "count"]
        if is_cpu:
            assert period_kind == ["cpu", "nanoseconds"] and profile.period > 0
        else:
            assert kind == ["off_cpu", "nanoseconds"] and profile.period == 0, "unknown to Pyroscope"
        start, end = profile.time_unix_nano, profile.time_unix_nano + profile.duration_nano
        assert abs(start / 1e9 - time.time()) < 600, "the profile is not of this time"
        identities = [(it.stack_index, tuple(it.attribute_indices)) for it in profile.samples]
        assert len(set(identities)) == len(identities), "a sample is there twice"
        for sample in profile.samples:
            times = sample.timestamps_unix_nano
            assert (len(sample.values), bool(times)) == (int(not is_cpu), is_cpu), "not one shape"
            assert all(start <= it < end for it in times), "a time is outside the interval"
            stack = self.get("stack", sample.stack_index).location_indices
            yield {
                "type": kind[0],
                "count": len(times),
                "nanoseconds": len(times) * profile.period + sum(sample.values),
                "thread": self.attributes(sample.attribute_indices).get("thread.name"),
                "frames": [frame for it in stack for frame in self.frames(it)],
            }

    def check_tables(self):
        for field in self.dictionary.DESCRIPTOR.fields:
            table = getattr(self.dictionary, field.name)
            entries = [it if isinstance(it, str) else it.SerializeToString() for it in table]
            assert entries and not entries[0], f"entry 0 of {field.name} is not empty"
            assert len(set(entries)) == len(entries), f"{field.name} has an entry twice"
            name = field.name.removesuffix("_table")
            assert all((name, it) in self.used for it in range(1, len(entries))), f"an unused {name}"


def decode(body):
    assert len(body) <= 4 << 20, "too large for gRPC"
    request = service.ExportProfilesServiceRequest.FromString(body)
    request.DiscardUnknownFields()
    assert request.ByteSize() == len(body), "it has fields that the schema does not"
    reader, samples = Reader(request.dictionary), []
    for resource in request.resource_profiles:
        pairs = resource.resource.attributes
        assert all(it.key and it.value.WhichOneof("value") == "string_value" for it in pairs)
        labels = {it.key: it.value.string_value for it in pairs}
        for scope in resource.scope_profiles:
            assert scope.scope.name and labels["service.name"]
            samples += [{**it, "resource": labels} for each in scope.profiles for it in reader.samples(each)]
    reader.check_tables()
    return samples


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body, now = self.rfile.read(int(self.headers["content-length"])), answer
        status = 200 if now == "partly" else int(now)
        entry = {"status": status, "id": hashlib.sha256(body).hexdigest(), "seconds": time.time()}
        entry["headers"] = {name.lower(): value for name, value in self.headers.items()}
        try:
            assert self.path.endswith("/v1development/profiles"), self.path
            assert self.headers["content-type"] == "application/x-protobuf"
            is_packed = self.headers["content-encoding"] == "gzip"
            entry.update(path=self.path, samples=decode(gzip.decompress(body) if is_packed else body))
        except Exception as problem:
            entry["problem"] = repr(problem)
        with lock, open("received.jsonl", "a", encoding="utf-8") as log:
            print(json.dumps(entry), file=log)
        response = service.ExportProfilesServiceResponse()
        if now == "partly":
            response.partial_success.rejected_profiles = 1
            response.partial_success.error_message = "over the quota"
        # A google.rpc.Status with only its message.
        reply = response.SerializeToString() if status == 200 else b"\x12\x09not today"
        self.send_response(status)
        if status == 429:
            self.send_header("retry-after", "2")
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


open("received.jsonl", "w", encoding="utf-8").close()
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
for line in sys.stdin:
    answer = line.strip()
    print(answer, flush=True)
