"""Every kernel compiles with the real NVRTC, which needs no GPU."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "cuda_kernels.py"


def bytes_it_may_spill(kernel):
    """Some kernels that run once a stage, in double precision, spill a few numbers."""
    return 40 if "copy_nearby" in kernel else 16 * kernel.endswith("double")


def test_every_variant_compiles_for_ampere_or_hopper_without_a_warning(as_installed):
    command = [sys.executable, SCRIPT, "--json", "--alternate"]
    done = subprocess.run(command, env=as_installed, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    rows = json.loads(done.stdout)

    for architecture in ("80", "90"):
        usages = [(row["kernel"], x) for row in rows if (x := row["usage"].get(architecture))]
        assert len(usages) >= len(rows) // 2
        assert [(name, x["complaints"]) for name, x in usages if x["complaints"]] == []
        assert all(x["registers"] > 0 for _, x in usages)
        assert [name for name, x in usages if x["spilled"] > bytes_it_may_spill(name)] == []
    assert {f"lines of {n}" for n in (48, 96, 128, 192)} <= {row["job"] for row in rows}
    assert len(rows) >= 280
    assert any("halo" in row["kernel"] for row in rows) or "without MPI" in done.stderr
    assert {row["threads"] for row in rows if "relax_at" in row["kernel"]} == {1, 3, 4, 6, 8}
    assert done.returncode == 0
