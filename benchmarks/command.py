"""Run the command for a benchmark, and measure its wall time and peak memory."""

import json
import subprocess
import sys
import time
from pathlib import Path

MPIEXEC = Path(sys.executable).with_name("mpiexec")

# The command, followed by this rank's peak resident size in units of 1024 bytes.
_REPORTING = """
import atexit, os, resource
from gaugefix.cli import main
atexit.register(lambda: os.write(2, b"peak %d\\n" % resource.getrusage(0).ru_maxrss))
main()
"""


def measured(*arguments, ranks=1, mpiexec=MPIEXEC):
    """The JSON report, the seconds of the whole command, and the largest rank's peak in bytes."""
    launcher = [mpiexec, "-n", ranks] if ranks > 1 else []
    words = [*launcher, sys.executable, "-c", _REPORTING, *arguments, "--json"]
    began = time.perf_counter()
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(done.stderr)
    peak = max(int(line.split()[1]) for line in done.stderr.splitlines() if line.startswith("peak"))
    return json.loads(done.stdout), seconds, 1024 * peak
