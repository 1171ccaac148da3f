"""The command as a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from PIL import Image

import tomato_seg as ts
from tomato_seg.cli.report import Report

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def start(*arguments, python=(), **options):
    environment = os.environ | {"PYTHONPATH": str(Path(ts.__file__).parents[1]), "TERM": "xterm"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment} | options
    return subprocess.Popen([sys.executable, *python, "-m", "tomato_seg.cli", *arguments], **options)


def imported_by(*arguments):
    process = start(*arguments, python=["-X", "importtime"])
    out, log = process.communicate()
    assert process.returncode == 0
    return out, {line.rpartition("|")[2].strip() for line in log.splitlines()}


@pytest.mark.parametrize(("flag", "text"), [("--help", "Examples:"), ("--version", ts.__version__)])
def test_help_and_version_load_nothing_heavy(flag, text):
    out, modules = imported_by(flag)
    assert text in out
    assert "click" in modules
    assert not modules & {"numba", "numpy"}


COUNT_THREADS = """
import sys, threading
from tomato_seg.cli import main

def note(event, arguments):
    if event == "import" and arguments[0] == "numba":
        print("threads:", threading.active_count(), flush=True)

sys.addaudithook(note)
main()
"""


def test_a_batch_loads_numba_before_its_threads_could_deadlock_in_it(photo):
    for name in ("b.jpg", "c.jpg"):
        Image.fromarray(photo).save(name)
    environment = os.environ | {"PYTHONPATH": str(Path(ts.__file__).parents[1])}
    line = [sys.executable, "-c", COUNT_THREADS, "b.jpg", "c.jpg", "--workers", "2", "--quiet"]
    assert subprocess.check_output(line, env=environment, text=True).splitlines() == ["threads: 1"]


def test_a_photograph_loads_only_what_it_needs(photo):
    Image.fromarray(photo).save("b.jpg")
    _, modules = imported_by("b.jpg")
    assert "numba" in modules
    assert not modules & {"tifffile", "matplotlib", "cv2", "rich", "psutil", "scipy.sparse", "rasterio", "onnxruntime"}
    assert (
        "numba.np.arrayobj" not in imported_by("b.jpg")[1]
    )  # Once the kernels are stored, the compiler is not needed.


COMPILE = """
import gc, importlib, pkgutil, numba, tomato_seg
from tomato_seg.cli.command import run

def kernels():
    return [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]

assert run(["--compile"]) == 0
count = sum(len(each.signatures) for each in kernels() if "nogil" in each.targetoptions)
for method in tomato_seg.methods.METHODS:
    assert run(["b.jpg", "--method", method, "--overlay", "o.png", "--table", "t.csv", "--mean-color", "m.png"]) == 0
assert count == sum(len(each.signatures) for each in kernels() if "nogil" in each.targetoptions)

for module in pkgutil.walk_packages(tomato_seg.__path__, "tomato_seg."):
    if "napari" not in module.name and "__main__" not in module.name:
        importlib.import_module(module.name)
inner = {name for each in kernels() for name in each.py_func.__code__.co_names}  # These are part of their callers.
unused = {each.__name__ for each in kernels() if "nogil" in each.targetoptions and not each.signatures}
assert unused <= inner, f"cli/precompile.py does not reach {unused - inner}"
"""


def test_compiling_ahead_reaches_every_kernel(photo):
    Image.fromarray(photo).save("b.jpg")
    environment = os.environ | {"PYTHONPATH": str(Path(ts.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", COMPILE], env=environment, check=True)


def test_compiling_ahead_fails_if_nothing_can_be_stored(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", "file/cache")
    process = start("--compile")
    assert "NUMBA_CACHE_DIR" in process.communicate()[1]
    assert process.returncode != 0


def test_compiling_is_announced_once(capsys):
    with Report(1, {}, quiet=False, as_json=False) as report:
        for number in range(2):
            report.announce_compiling()
            numba.njit(lambda value: value + 1)(number)
    assert capsys.readouterr().err.count("compiling") == 1


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_an_interrupted_folder_has_only_whole_results(photo, name):
    number = getattr(signal, name)
    Path("in").mkdir()
    for index in range(3000):
        os.link("a.png", f"in/{index}.png")
    # A shell starts its background jobs, which may include these tests, with SIGINT ignored.
    process = start("in", "-o", "out", "--labels", "out", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.stdout.readline()
    for _ in range(20):
        process.send_signal(number)
    assert process.communicate()[1].endswith("only finished results were kept\n")
    assert process.returncode == 130
    results = list(Path("out").iterdir())
    assert 0 < len(results) < 6000
    assert all(ts.read_image(path).data.shape[:2] == (40, 60) and not path.name.startswith(".") for path in results)


@posix
@pytest.mark.parametrize("name", ["l.npy", "l.tif", "l.png"])
def test_running_out_of_space_leaves_no_file(photo, name):
    import resource

    np.save("noise.npy", np.random.default_rng(0).random((200, 200)))
    arguments = ("noise.npy", "--tau", "0", "--min-size", "1", "--no-picture", "--labels")
    assert start(*arguments, f"fits/{name}").communicate()[0]
    process = start(*arguments, f"out/{name}", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
    assert process.communicate()[1].startswith(f"error: noise.npy: out/{name}: ")
    assert (process.returncode, list(Path("out").iterdir())) == (1, [])


@posix
def test_a_terminal_shows_progress_while_json_stays_on_its_own_stream(photo):
    Image.fromarray(photo).save("b.bmp")
    screen, terminal = os.openpty()
    process = start("a.png", "b.bmp", "--json", stderr=terminal)
    assert [line[0] for line in process.communicate()[0].splitlines()] == ["{", "{"]
    assert b"Segmenting" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


def test_an_interruption_while_the_command_loads_is_no_traceback():
    Path("click.py").write_text("raise KeyboardInterrupt")
    process = start("a.png")
    assert (process.communicate()[1], process.returncode) == ("", 130)
