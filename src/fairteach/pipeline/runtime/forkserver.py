"""A process that imports the libraries once, and forks for each step of a local run.

On a table, importing them takes a job longer than its work does. Our own modules are kept only
while they are as on disk. A step runs in the environment of the command that asked for it.
"""

import gc
import importlib
import json
import os
import runpy
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

ADDRESS = "FAIRTEACH_WARM"
LONGEST_SOCKET_PLACE = 70
"""In bytes. A socket's whole path may have 103 on macOS, and 107 on Linux."""
THREADS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
"""The order of a sum, and so a result, depends on the threads."""
PRELOADED = [
    "pyarrow.dataset",
    "pyarrow.parquet",
    "sklearn.ensemble",
    "fairlearn.reductions",
    "fairlearn.postprocessing",
    "fairteach.gft.policy.teacher",
    "fairteach.pipeline.runtime.runner",
    "fairteach.pipeline.steps.data",
    "fairteach.pipeline.steps.flips",
    "fairteach.pipeline.steps.generator",
    "fairteach.pipeline.steps.methods",
    "fairteach.pipeline.steps.quality",
    "fairteach.pipeline.steps.teachers",
]


def socket_place() -> str:
    """Give a place for temporary folders that is short enough to hold sockets: TMPDIR, if it is."""
    usual = tempfile.gettempdir()
    for place in (usual, "/tmp", "/var/tmp", "/dev/shm"):
        if len(os.fsencode(place)) <= LONGEST_SOCKET_PLACE and os.access(place, os.W_OK | os.X_OK):
            return place
    return usual


def start() -> subprocess.Popen[bytes]:
    """Start a server. It ends when its `stdin` is closed, as it is when the caller ends."""
    os.environ[ADDRESS] = f"{tempfile.mkdtemp(dir=socket_place())}/socket"
    return subprocess.Popen(
        [sys.executable, "-m", "fairteach.pipeline.runtime.forkserver"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | dict.fromkeys(THREADS, "1"),
        start_new_session=True,
    )


def hand_over() -> None:
    """Have the server run this command, and exit as that did. Return if no server is ready."""
    with socket.socket(socket.AF_UNIX) as server:
        address = os.environ.pop(ADDRESS, None)
        if address is None:
            return
        try:
            server.connect(address)
        except OSError:
            return
        socket.send_fds(server, [b"."], [1, 2])
        command = [sys.argv, sys.path, str(Path.cwd()), dict(os.environ)]
        server.sendall(f"{json.dumps(command)}\n".encode())
        status = server.recv(1)
    sys.exit(status[0] if status else "The step was killed. It may have run out of memory.")


class _Step(socketserver.StreamRequestHandler):
    """Runs one command in a forked process, with the output and environment of its caller."""

    preloaded_code: object

    def handle(self) -> None:
        _, descriptors, _, _ = socket.recv_fds(self.request, 1, 2)
        for number, descriptor in enumerate(descriptors, 1):
            os.dup2(descriptor, number)
        sys.argv, sys.path, folder, environment = json.loads(self.rfile.readline())
        _exit_after(lambda: self.request.recv(1))  # the command was killed
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        if _code_on_disk() != self.preloaded_code:
            for name in [name for name in sys.modules if name.partition(".")[0] == "fairteach"]:
                del sys.modules[name]
        failed = True
        with suppress(SystemExit):
            runpy.run_module("fairteach.pipeline", run_name="__main__")
            failed = False
        sys.stdout.flush()
        self.request.sendall(bytes([failed]))


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = request_queue_size = 1024


def _code_on_disk() -> object:
    """Tell where Python looks for the package, and when each of its files last changed."""
    package = Path(__file__).parents[2]
    files = [*package.rglob("*.py"), *package.rglob("*.yaml")]
    return sys.path[1:], {path: path.stat().st_ctime_ns for path in files}


def _exit_after(wait: Callable[[], object]) -> None:
    """End this process as soon as `wait` returns, in a thread of its own."""

    def watch() -> None:
        with suppress(OSError):
            wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve() -> None:
    address = os.environ[ADDRESS]

    def caller_is_gone() -> None:
        os.read(0, 1)
        shutil.rmtree(Path(address).parent)

    _exit_after(caller_is_gone)
    gc.disable()
    _Step.preloaded_code = _code_on_disk()
    for module in PRELOADED:
        importlib.import_module(module)
    torch = sys.modules["torch"]
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports the compiler
    sys.modules["numba"].njit(lambda: 0)()  # and the first function numba's implementations
    gc.freeze()
    gc.enable()
    _Server(address, _Step).serve_forever()


if __name__ == "__main__":
    _serve()
