"""A job that will not fit is refused before it starts."""

import subprocess
import sys

import numpy as np
import pytest

import gaugefix
from gaugefix.lattice import memory


def test_a_job_that_fits_is_let_through():
    memory.require_memory(50 * 2**20, "a small job")


def test_a_job_that_does_not_fit_is_refused_with_the_amount():
    with pytest.raises(gaugefix.ResourceError, match=r"fixing needs 1,000,000\.00 GB"):
        memory.require_memory(10**15, "fixing")


def test_fixing_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**6)
    with pytest.raises(gaugefix.ResourceError, match="GB of memory"):
        gaugefix.fix(np.zeros((4, 16, 16, 16, 16, 3, 3), complex), "landau")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_limit_on_address_space_counts():
    script = """
import resource, psutil
from gaugefix.lattice.memory import available_memory
limit = psutil.Process().memory_info().vms + 10**8
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
raise SystemExit(not 0 < available_memory() <= 1.1e8)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
