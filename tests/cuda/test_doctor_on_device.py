"""`gaugefix doctor` on machines with a working, a broken or no GPU."""

import json

from gaugefix import cli

import ranks


def outcomes(report):
    return {(check["name"], check["device"]): check["ok"] for check in report["checks"]}


def doctor(capsys, *words, status=0):
    assert cli.run(["doctor", "--json", *words]) == status
    return json.loads(capsys.readouterr().out)


def test_a_gpu_is_checked_unasked_and_not_if_it_is_left_out(emulated, cupy, capsys):
    launches = cupy.cuda.counts["launches"]
    assert len(doctor(capsys, "--device", "cpu")["checks"]) == 3
    assert cupy.cuda.counts["launches"] == launches
    report = doctor(capsys)
    assert list(outcomes(report).values()) == [True] * 6
    assert cupy.cuda.counts["launches"] > launches
    gpus = report["machines"][0]["gpus"]
    assert (gpus["names"], gpus["driver"]) == (["Emulated GPU (sm_90)"], "12.9")


def test_a_gpu_that_computes_nothing_fails_every_check(emulated, cupy, capsys, monkeypatch):
    monkeypatch.setattr(cupy.cuda._Stream, "queue", lambda *_: None)
    report = doctor(capsys, status=1)
    assert all(ok == (device == "cpu") for (_, device), ok in outcomes(report).items())
    assert len(report["checks"]) == 6
    assert "nvidia-smi" in report["error"]


def test_no_gpu_is_a_failure_only_if_one_is_asked_for(emulated, capsys, monkeypatch):
    monkeypatch.setenv("EMULATED_GPUS", "0")
    assert "finds no GPU" in doctor(capsys)["machines"][0]["gpus"]["missing"]
    assert "finds no GPU" in doctor(capsys, "--device", "cuda", status=1)["error"]


def test_a_gpu_without_its_compiler_is_a_failure(emulated, cupy, capsys, monkeypatch):
    def missing():
        raise OSError("libnvrtc.so.12: cannot open shared object file")

    monkeypatch.setattr(cupy.cuda.nvrtc, "getVersion", missing)
    assert "LD_LIBRARY_PATH" in doctor(capsys, status=1)["error"]


def test_ranks_check_their_gpus_and_name_the_way_of_the_buffers(emulated):
    done = ranks.command(2, "doctor", env={"EMULATED_GPUS": "1", "GAUGEFIX_CUDA_AWARE_MPI": "0"})
    assert done.returncode == 0, done.stderr
    for words in ("1 × Emulated GPU", "through pinned memory", "All 6 checks passed"):
        assert words in done.stdout
    assert "a node runs 2 ranks on 1 GPU(s)" in done.stderr
