"""After any interruption of a save, either the old or the new model is complete, with its own data.

Files change only in system calls, so these tests stop the program at each one, with ptrace.
ONNX_DTYPEFIX_KILLS=50 sends that many signals in each case, in place of a few.
"""

import contextlib
import ctypes
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from stored_models import load_weights, make_two_layer_model, read_files, store_model

KILLS = int(os.environ.get("ONNX_DTYPEFIX_KILLS", "2"))
LIBC = ctypes.CDLL(None)
PTRACE_TRACEME, PTRACE_SYSCALL = 0, 24
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


class SaveScenario:
    """A command that replaces model.onnx, and the directory before and after it."""

    def __init__(self, binary, root, location, in_place):
        self.directory, self.template = root / "work", root / "template"
        self.model = self.directory / "model.onnx"
        store_model(self.template / "model.onnx", make_two_layer_model(1, faulty=False), location and "model.onnx.data")
        if in_place:
            self.source = self.model
            self.command = [binary, "fix", self.model, "--in-place", "--dtype", "float16"]
        else:
            self.source = (
                self.directory / store_model(self.template / "in.onnx", make_two_layer_model(2), location).name
            )
            self.command = [binary, self.source, "-o", self.model]
        self.reset()
        self.before, self.old = read_files(self.directory), load_weights(self.model)
        subprocess.run(self.command, check=True, capture_output=True)
        self.after, self.new = read_files(self.directory), load_weights(self.model)
        assert self.old != self.new
        assert self.before.keys() == self.after.keys()
        self.reset()

    def reset(self):
        shutil.rmtree(self.directory, ignore_errors=True)
        shutil.copytree(self.template, self.directory)

    def assert_complete(self):
        assert load_weights(self.model) in (self.old, self.new)
        inputs = {name: data for name, data in self.before.items() if name.startswith("in.")}
        assert read_files(self.directory).items() >= inputs.items()

    def assert_failed_cleanly(self, code, errors, cause):
        assert code == 2
        [line] = errors.splitlines()
        assert cause in line
        assert read_files(self.directory) == self.before


@pytest.fixture(params=["inline", "external", "inline in place", "external in place"])
def save(request, binary, tmp_path):
    return SaveScenario(
        binary, tmp_path.resolve(), "in.bin" if "external" in request.param else None, "place" in request.param
    )


def list_open_files(pid):
    return [str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()]


def trace_system_calls(save, at_stop):
    """Calls at_stop(pid, count) around each system call, from when the input is open. Returns exit code and errors."""

    def start_tracing():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        LIBC.ptrace(PTRACE_TRACEME, 0, None, None)

    # LeakSanitizer needs ptrace for itself.
    environment = os.environ | {"LSAN_OPTIONS": "detect_leaks=0"}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(save.command, preexec_fn=start_tracing, env=environment, **pipes) as process:
        count = 0
        _, status = os.waitpid(process.pid, 0)
        if not os.WIFSTOPPED(status):
            pytest.skip("this system does not allow ptrace")
        while os.WIFSTOPPED(status):
            pending = 0 if os.WSTOPSIG(status) == signal.SIGTRAP else os.WSTOPSIG(status)
            if count or str(save.source) in list_open_files(process.pid):
                count += 1
                try:
                    at_stop(process.pid, count)
                except BaseException:
                    process.kill()
                    raise
            LIBC.ptrace(PTRACE_SYSCALL, process.pid, None, ctypes.c_void_p(pending))
            _, status = os.waitpid(process.pid, 0)
        return os.waitstatus_to_exitcode(status), process.stderr.read()


def is_writing(save, pid):
    inputs = {str(save.directory / name) for name in save.before} | {str(save.directory)}
    # A replaced input stays open until the process ends.
    paths = (path.removesuffix(" (deleted)") for path in list_open_files(pid))
    return any(path.startswith(str(save.directory)) and path not in inputs for path in paths)


def test_model_is_complete_at_every_system_call(save):
    states = set()

    def check(pid, count):
        files = sorted((path.name, path.stat()) for path in save.directory.iterdir())
        state = tuple((name, file.st_ino, file.st_size, file.st_mtime_ns, file.st_nlink) for name, file in files)
        if state not in states:
            states.add(state)
            save.assert_complete()

    assert trace_system_calls(save, check)[0] == 0
    assert len(states) > 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_signal_leaves_a_complete_model(save, number):
    writing = []
    trace_system_calls(save, lambda pid, count: is_writing(save, pid) and writing.append(count))
    for index in range(KILLS):
        save.reset()
        stop_index = writing[len(writing) * (2 * index + 1) // (2 * KILLS)]
        code, _ = trace_system_calls(
            save, lambda pid, count, stop_index=stop_index: count == stop_index and os.kill(pid, number)
        )
        assert code == -number
        save.assert_complete()
        if number != signal.SIGKILL:
            assert not list(save.directory.glob(".*"))
        subprocess.run(save.command, check=True, capture_output=True)
        assert load_weights(save.model) == save.new


@pytest.mark.parametrize("when", ["reading", "writing"])
@pytest.mark.parametrize("change", ["truncate", "append"])
def test_input_that_changes_is_refused(save, when, change):
    changed = []

    def modify_input(pid, count):
        is_mapped = str(save.source) in Path(f"/proc/{pid}/maps").read_text()
        if not changed and (is_mapped if when == "reading" else is_writing(save, pid)):
            os.truncate(save.source, 0 if change == "truncate" else save.source.stat().st_size + 1)
            changed.append(save.source.read_bytes())

    code, errors = trace_system_calls(save, modify_input)
    save.before[save.source.name] = changed[0]
    save.assert_failed_cleanly(code, errors, "changed while")


def test_file_size_limit(save):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    process = subprocess.run(save.command, preexec_fn=limit_file_size, capture_output=True, text=True)
    save.assert_failed_cleanly(process.returncode, process.stderr, "too large")


@pytest.mark.parametrize("free_pages", [0, 10, 26, 27, 28, 51, 52, 53])
def test_full_disk(save, free_pages, tmp_path):
    size = 4096 * (free_pages + sum(-(-len(data) // 4096) for data in save.before.values()))
    script = f"""mount -t tmpfs -o size={size} none work && cp template/* work || exit 99
                 "$@"; code=$?; cp -r work result; exit $code"""
    process = None
    with contextlib.suppress(FileNotFoundError):
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *save.command]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if process is None or not (tmp_path / "result").exists():
        pytest.skip("this system does not allow a private mount")
    shutil.rmtree(save.directory)
    (tmp_path / "result").rename(save.directory)
    if process.returncode == 0:
        assert free_pages > 10
        assert load_weights(save.model) == save.new
        assert len(read_files(save.directory)) == len(save.after)
    else:
        save.assert_failed_cleanly(process.returncode, process.stderr, "No space left")


@pytest.mark.parametrize(("name", "cause"), [(".", "Permission denied"), ("model.onnx", "read-only")])
def test_read_only(save, name, cause):
    def drop_dac_override():
        LIBC.prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)

    (save.directory / name).chmod(0o555)
    process = subprocess.run(save.command, preexec_fn=drop_dac_override, capture_output=True, text=True)
    save.assert_failed_cleanly(process.returncode, process.stderr, cause)
