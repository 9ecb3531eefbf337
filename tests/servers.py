"""Real servers on loopback, which end with their test, and a guard that lets no process call out."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import psutil

BIN = Path(sys.executable).parent
GUARD = """
import atexit, os, sys
def note(text):
    with open(os.environ["GUARD_LOG"], "a") as file:
        print(text, file=file)
def refuse(event, arguments):
    if event == "import" and arguments[0] in ("mlflow", "openvino") and "DO_NOT_TRACK" not in os.environ:
        note(f"{arguments[0]} is imported with its usage reports on")
        raise ImportError("not in this test")
    if event == "import" and arguments[0] == "onnxruntime" and "ORT_DISABLE_TELEMETRY" not in os.environ:
        note("onnxruntime is imported with its usage reports on")  # It sends from native code.
        raise ImportError("not in this test")
    if event == "import" and arguments[0] == os.environ.get("GUARD_WATCHES"):
        note(f"{arguments[0]} is imported")
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        place = arguments if event == "socket.getaddrinfo" else arguments[-1]
        is_here = isinstance(place, (str, bytes)) or place[0] in ("127.0.0.1", "::1", "localhost", None)
        is_fork_server = isinstance(place, str) and "/pymp-" in place  # multiprocessing's own socket file.
        if not (is_fork_server or (is_here and "GUARD_ALLOWS_LOOPBACK" in os.environ)):
            note(repr(arguments))
            raise OSError("no network in this test")
sys.addaudithook(refuse)
def record():
    with open(os.environ["GUARD_LOG"] + ".modules", "w") as file:
        print(*sys.modules, file=file)
if "resource_tracker" not in str(sys.orig_argv):  # That helper of multiprocessing outlives its parent.
    atexit.register(record)
"""
QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
GDAL_ON_LOOPBACK = {
    "AWS_S3_ENDPOINT": "127.0.0.1:9",
    "AWS_HTTPS": "NO",
    "AWS_VIRTUAL_HOSTING": "FALSE",
    "CPL_AWS_EC2_API_ROOT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
}
"""Where GDAL turns when it is given no endpoint or keys. The guard sees only Python's sockets, and not these."""
QUIET_MLFLOW = {"DO_NOT_TRACK": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}


class Guard:
    """An environment with no variable that hides a usage reporter, in which each attempt to call out is recorded."""

    def __init__(self, home, loopback=False):
        home.mkdir(exist_ok=True)
        (home / "sitecustomize.py").write_text(GUARD)
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # Without it, Ray probes cloud metadata addresses.
        self.log = home / "guard.log"
        self.log.touch()
        places = {"HOME": str(home), "PYTHONPATH": str(home), "GUARD_LOG": str(self.log)}
        self.env = (
            GDAL_ON_LOOPBACK | places | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
        )
        self.env |= {"GUARD_ALLOWS_LOOPBACK": "1"} if loopback else {}

    @property
    def attempts(self):
        return self.log.read_text().splitlines()

    @property
    def modules(self):
        """Those of the process that ended last."""
        return set(Path(f"{self.log}.modules").read_text().split())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it took too long"
        assert process is None or process.poll() is None, "the process has ended"
        time.sleep(0.05)
    return result


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for one in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                one.kill()


@contextmanager
def running(command, env, port=None, **options):
    process = subprocess.Popen([str(part) for part in command], env=env, **options)
    try:
        wait_for(lambda: port is None or answers(port), process)
        yield process
    finally:
        kill_tree(process)
        process.wait()


RAY_CLUSTER = """
import signal
from ray.cluster_utils import Cluster
size = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 400_000_000}
cluster = Cluster(True, head_node_args=size | {"include_dashboard": False})
second = cluster.add_node(**size)
print("ready", cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
signal.pause()
"""


@contextmanager
def ray_cluster(guard, more=None):
    """Two nodes of one core each. Yields the address, which `guard.env` then reaches, and the second node."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as root:
        guard.env |= QUIET_RAY | {"RAY_TMPDIR": root} | (more or {})
        subprocess.run([BIN / "ray", "get-auth-token", "--generate"], env=guard.env, check=True, capture_output=True)
        with running([sys.executable, "-c", RAY_CLUSTER], guard.env, stdout=subprocess.PIPE, text=True) as cluster:
            _, address, node = next(line for line in cluster.stdout if line.startswith("ready")).split()
            yield address, psutil.Process(int(node))


@contextmanager
def mlflow_server(guard, store, artefacts):
    command = [BIN / "mlflow", "server", f"--backend-store-uri={store}", f"--artifacts-destination={artefacts}"]
    env, port = guard.env | QUIET_MLFLOW | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}, free_port()
    with running([*command, "--workers=1", f"--port={port}"], env, port, cwd=guard.log.parent):
        yield f"http://127.0.0.1:{port}"


S3_SERVER = """
import sys
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
app = DomainDispatcherApplication(create_backend_app)
def recorded(request, respond):
    keys = "REQUEST_METHOD", "PATH_INFO", "HTTP_RANGE", "HTTP_X_AMZ_SECURITY_TOKEN"
    with open(sys.argv[2], "a") as log:
        print(*(request.get(key, "") for key in keys), sep="\\t", file=log)
    return app(request, respond)
run_simple("127.0.0.1", int(sys.argv[1]), recorded, threaded=True)
"""


@contextmanager
def s3_server(log):
    """Yields the variables that reach it, and a client. `log` gets each request's method, path, range and token."""
    import boto3

    address, keys = (
        f"http://127.0.0.1:{(port := free_port())}",
        dict.fromkeys(("aws_access_key_id", "aws_secret_access_key"), "dummy"),
    )
    variables = {"AWS_ENDPOINT_URL": address, "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    variables |= {name.upper(): value for name, value in keys.items()}
    with running([sys.executable, "-c", S3_SERVER, port, log], variables, port, stderr=subprocess.DEVNULL):
        yield variables, boto3.client("s3", "us-east-1", endpoint_url=address, **keys)


@contextmanager
def file_server(folder):
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
