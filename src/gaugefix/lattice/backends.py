"""The one place where a job's back end is chosen."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from gaugefix.comm.communicator import Communicator
from gaugefix.errors import ResourceError, SettingsError, warn
from gaugefix.kernels.arrays import on_device
from gaugefix.kernels.backend import Backend
from gaugefix.kernels.cpu import CpuBackend
from gaugefix.kernels.gpus import count_devices
from gaugefix.lattice.memory import require_memory

if TYPE_CHECKING:
    from gaugefix.kernels.cuda import CudaBackend


def backend_for(
    comm: Communicator, threads: int | None, device: str | None = None, beside: Any = None
) -> Backend:
    """The back end for `device`, or else for the device where the array `beside` lies.

    Collective. `threads`, and the number in "cuda:N", may differ between ranks.
    """
    # Counting cores is collective, so ranks that were given a number take part too.
    cores, place = (comm.own_cores, comm.node.rank) if comm.size > 1 else (None, None)
    with comm.together():
        if device is None:
            device = "cuda" if on_device(beside) else "cpu"
        if not isinstance(device, str) or not re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", device):
            raise SettingsError(f"unknown `device` {device!r}; choose from cpu, cuda, cuda:N")
    kind, _, number = device.partition(":")
    comm.require_same({"`device`": kind})
    with comm.together():
        backend: Backend = CpuBackend(cores if threads is None else threads)
        if kind == "cuda":
            chosen = int(number) if number else beside.device.id if on_device(beside) else None
            backend = _cuda_backend(chosen, place)
    # Nodes may differ in their CPUs, and all must hold g in the same form to exchange it.
    backend.has_fixed_point = all(comm.gather_all(backend.has_fixed_point))
    if kind == "cuda":
        _gpu(backend).tuner.share(comm.gather_all)
    return backend


def _cuda_backend(number: int | None, rank_in_node: int | None) -> Backend:
    from gaugefix.kernels.cuda import CudaBackend  # most runs have no use for it

    count = count_devices()
    if number is None:
        return CudaBackend(None if rank_in_node is None else rank_in_node % count)
    if number >= count:
        raise ResourceError(f"CUDA has no GPU {number}: it sees {count}, numbered from 0")
    return CudaBackend(number)


def device_name(backend: Backend) -> str:
    return "cpu" if backend.device_type == "cpu" else f"cuda:{_gpu(backend).device.id}"


def bus_of(backend: Backend) -> str:
    """The PCI address, which identifies a GPU in its node, whichever number a rank knows it by."""
    return str(_gpu(backend).device.pci_bus_id)


def require_room(
    backend: Backend, comm: Communicator, purpose: str, working: int, on_host: int = 0
) -> None:
    """Refuse a job unless its device has `working` bytes free, and a GPU's host `on_host`.

    Collective. Ranks that share a GPU count together.
    """
    if backend.device_type == "cpu":
        return require_memory(working, purpose, comm)
    gpu = _gpu(backend)
    claims = comm.node.gather_all((bus_of(backend), working))
    needs = [needed for bus, needed in claims if bus == bus_of(backend)]
    with comm.together():
        if sum(needs) > (free := gpu.free_memory()):
            sharing = f" for the {len(needs)} ranks that share it" if len(needs) > 1 else ""
            advice = ""
            if idle := gpu.idle_in_cupys_pool():
                advice = (
                    f"; CuPy's pool holds {idle / 1e9:,.3g} GB unused, which "
                    "`cupy.get_default_memory_pool().free_all_blocks()` returns"
                )
            raise ResourceError(
                f"{purpose} needs {sum(needs) / 1e9:,.3g} GB of memory on CUDA device "
                f"{gpu.device.id} ({gpu.name}){sharing}, and {free / 1e9:,.3g} GB is free{advice}"
            )
    require_memory(on_host, purpose, comm)


def pin(backend: Backend, comm: Communicator, choices: Mapping[str, str] | None) -> None:
    """Reuse the kernel variants and algorithms that `choices_made` once gave. Collective."""
    with comm.together():
        given = {} if choices is None else choices
        if not isinstance(given, Mapping) or not all(
            isinstance(word, str) for entry in given.items() for word in entry
        ):
            raise SettingsError("`choices` must map names to texts, as those of a report do")
    comm.require_same({"`choices`": dict(given)})
    own = f"rank {comm.rank}: "
    overrides = {k.removeprefix(own): v for k, v in given.items() if k.startswith(own)}
    backend.meter.pinned = {**given, **overrides}


def choices_made(backend: Backend, comm: Communicator) -> dict[str, str]:
    """The first rank's choice for each case, and those of any ranks that differ. Collective.

    It warns of any choice given to `pin` that the run could not follow.
    """
    merged: dict[str, str] = {}
    for rank, choices in enumerate(comm.gather_all(backend.meter.choices)):
        for case, choice in choices.items():
            if merged.setdefault(case, choice) != choice:
                merged[f"rank {rank}: {case}"] = choice
    pins = comm.broadcast(backend.meter.pinned)
    if unmet := [case for case, pinned in pins.items() if merged.get(case) != pinned]:
        warn(f"`choices`: this run could not follow {', '.join(map(repr, unmet))}", UserWarning)
    return merged


def _gpu(backend: Backend) -> "CudaBackend":
    return cast("CudaBackend", backend)
