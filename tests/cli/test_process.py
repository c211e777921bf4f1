"""What only a real process shows: signals, limits, pipes, locales and terminals."""

import json
import os
import pty
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import gaugefix
from gaugefix.api.progress import Completion
from gaugefix.fixing.methods import settings_for

import reference

ENDLESS = "landau in -o out --transform g --tolerance 0 --max-iterations 1000000000"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_one_line_and_leaves_nothing(spawn, number):
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = spawn(f"{ENDLESS} --print-every 1000000", prelude=heed)
    assert any(line.startswith("iteration") for line in process.stdout)  # so the log is flushed
    process.send_signal(number)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert err == f"gaugefix: error: in: stopped by {number.name}\n"
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("entry", ["", "runpy.run_module('gaugefix', run_name='__main__')"])
def test_ctrl_c_during_the_imports_gives_one_line(spawn, entry):
    prelude = f"""
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda e, a: e == "import" and a[0] == "numpy" and signal.raise_signal(2))
{entry}"""
    process = spawn("info in --json", prelude=prelude)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (130, "gaugefix: error: stopped by SIGINT\n")
    assert json.loads(out)["exit_status"] == 130


NO_ROOM_FOR_A_STACK = "threading.stack_size(2**36); limit = 2**35"
NO_ROOM_FOR_BLAS = (
    "import psutil, gaugefix.cli.app as app; app.interpret(['info', 'in']); "
    "limit = psutil.Process().memory_info().vms + 25 * 2**20"
)


@pytest.mark.skipif(sys.platform != "linux", reason="others may ignore the limit")
@pytest.mark.parametrize(
    ("line", "prelude", "words"),
    [
        ("landau in -o out --threads 3", NO_ROOM_FOR_A_STACK, "cannot start 3 threads"),
        ("landau in --output-dir fixed --threads 1", NO_ROOM_FOR_A_STACK, "cannot start a thread"),
        ("info in", "limit = 45 * 2**20", "cannot load its libraries"),
        ("info in --threads 1", NO_ROOM_FOR_BLAS, "cannot load its libraries"),
    ],
)
def test_too_little_address_space_gives_one_line(spawn, line, prelude, words):
    limit = "resource.setrlimit(resource.RLIMIT_AS, (limit, limit))"
    process = spawn(line, prelude=f"import resource, threading; {prelude}; {limit}")
    [message] = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1
    assert words in message
    assert "ulimit -v" in message


def test_a_killed_writer_leaves_the_older_file(spawn):
    Path("out").write_text("old")
    die_writing = "import os; os.fsync = lambda descriptor: os.kill(os.getpid(), 9)"
    process = spawn("landau in -o out --transform g --overwrite", prelude=die_writing)
    assert process.wait(60) == -signal.SIGKILL
    assert Path("out").read_text() == "old"
    assert not Path("g").exists()


@pytest.mark.parametrize("line", ["landau in -o out --transform g", "convert in out"])
def test_a_full_disk_leaves_the_older_file(spawn, line):
    Path("out").write_text("old")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
    process = spawn(f"{line} --overwrite", prelude=limit)
    _, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (1, "gaugefix: error: out: File too large\n")
    assert Path("out").read_text() == "old"
    assert sorted(os.listdir()) == ["in", "out"]


def test_a_closed_pipe_is_quiet_and_the_work_is_kept(spawn):
    process = spawn("landau in -o out --print-every 1")
    process.stdout.close()
    assert (process.stderr.read(), process.wait(60)) == ("", 0)
    assert reference.theta(gaugefix.load("out").to_numpy()) <= 1e-14


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_report_that_cannot_be_written_is_a_failure(spawn, unbuffered):
    env = {"PYTHONUNBUFFERED": unbuffered}
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    with open("report", "w") as report:
        process = spawn("info in --json", prelude=limit, env=env, stdout=report)
    _, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (1, "gaugefix: error: standard output: File too large\n")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [("verify größe", 3, "theta is"), ("covariant --help", 0, "div A = Lambda")],
)
def test_an_ascii_locale_gets_ascii(spawn, line, status, words):
    os.rename("in", "größe")
    process = spawn(line, env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    text = "".join(process.communicate(timeout=60))
    assert process.returncode == status
    assert text.isascii()
    assert words in text
    assert "\\u" not in text


def test_info_does_not_wait_for_rich(spawn):
    process = spawn("info in", env={"PYTHONPROFILEIMPORTTIME": "1"})
    _, imports = process.communicate(timeout=60)
    assert process.returncode == 0
    assert " numpy\n" in imports
    assert " rich\n" not in imports


def test_fixing_one_file_imports_no_parser_and_nothing_for_other_work(spawn):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    process = spawn("coulomb in -o out --json", prelude=listing)
    imported = set(process.communicate(timeout=120)[1].splitlines()[-1].split())
    assert process.returncode == 0
    assert "gaugefix.solver.run" in imported
    libraries = ["cupy", "matplotlib", "mpi4py", "numpy.ma", "pydantic", "rich", "typer"]
    ours = ["comm.schedules", "compat", "fft.plan", "jobs.ensemble", "kernels.cuda", "performance"]
    assert not imported & {*libraries, *(f"gaugefix.{name}" for name in ours)}


def test_a_terminal_gets_a_bar_and_no_log(spawn):
    screen, terminal = pty.openpty()
    process = spawn("landau in -o out", stdout=terminal, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # Linux's end of a terminal
        while more := reader.read(4096):
            shown += more
    assert process.wait(60) == 0
    bar, summary = shown.decode().split("Fixed to Landau gauge.")
    assert "iteration 0" in bar
    assert "change" not in bar
    assert "\x1b[?25h" in bar  # the cursor is back
    assert "\x1b" not in summary


def test_the_bar_follows_log_theta_and_never_goes_back():
    completion = Completion(settings_for("lbfgs", tolerance=1e-10))
    steps = [gaugefix.Step(0, 0.5, theta, theta, 0.1) for theta in (1, 1e-5, 1e-3, 1e-9, 0)]
    assert [completion.fraction(step) for step in steps] == pytest.approx([0, 0.5, 0.5, 0.9, 1])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["landau in -o out", "convert in out", "generate out --kind unit"])
def test_a_lost_report_says_that_the_output_is_whole(spawn, line):
    with open("/dev/full", "w") as full:
        process = spawn(f"{line} --json", stdout=full)
        _, err = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "out was written in full" in err
    assert gaugefix.load("out").checksum == "ok"
