"""`gaugefix bench fft`."""

from collections.abc import Iterator
from typing import Annotated

from gaugefix.cli import console, launch, options, wording
from gaugefix.cli.commands.bench import DEFAULT_EXTENTS, machine_rows
from gaugefix.cli.failures import BAD_INPUT, Failure
from gaugefix.cli.options import INPUT, RUNNING, option
from gaugefix.comm.collectives.alltoall import EXCHANGES
from gaugefix.errors import SettingsError
from gaugefix.fft import Plan
from gaugefix.fft.pipeline import PHASES
from gaugefix.lattice.geometry import Lattice, dotted
from gaugefix.performance.fft_benchmark import FftTiming, time_fft

_COMPONENTS = 12  # a fermion's spins and colours
_DTYPES = {"double": "complex128", "single": "complex64"}


def fft(
    extents: Annotated[str, option(INPUT, "X.Y.Z.T", "The lattice; also X.Y.T or X.T.")] = dotted(
        DEFAULT_EXTENTS
    ),
    precision: Annotated[str, option(INPUT, "double|single", "The field's precision.")] = "double",
    exchange: Annotated[
        str, option(RUNNING, "NAME", f"One of {', '.join(EXCHANGES)}, or auto to time them.")
    ] = "auto",
    threads: options.Threads = None,
    ranks: options.Ranks = None,
    json: options.Json = False,
) -> None:
    """Transform a 12-component plane wave, check the answer, and time each axis by phase.

    \b
    Examples:
      gaugefix bench fft --extents 24.24.24.48
      mpiexec -n 288 gaugefix bench fft --extents 48.48.48.96 --ranks 3.6.4.4
    """
    if precision not in _DTYPES:
        raise SettingsError(f"unknown precision {precision!r}; choose from {', '.join(_DTYPES)}")
    shape = options.parse_extents(extents) or ()
    lattice = Lattice(shape, launch.world(), options.parse_ranks(ranks))
    plan = Plan(lattice, _COMPONENTS, _DTYPES[precision], exchange=exchange, threads=threads)
    timing = time_fft(plan)
    facts = {
        "extents": lattice.extents,
        "ranks": lattice.ranks,
        "threads": plan.threads,
        "components": plan.components,
        "precision": precision,
        "exchanges": plan.exchanges,
        "ok": timing.ok,
        "max_error": timing.error,
        "error_limit": timing.error_limit,
        "forward_seconds": timing.forward_seconds,
        "backward_seconds": timing.backward_seconds,
        "phases": timing.phases,
    }
    if not timing.ok:
        message = f"the FFT is wrong by {timing.error:.1e}; the limit is {timing.error_limit:.1e}"
        raise Failure(message, BAD_INPUT, facts)
    summary = [
        *machine_rows(lattice, plan.threads),
        ("field", f"plane wave, {plan.components} complex components, {precision} precision"),
        ("answer", f"correct to {timing.error:.1e}"),
        ("forward", f"{1e3 * timing.forward_seconds:.3f} ms"),
        ("backward", f"{1e3 * timing.backward_seconds:.3f} ms"),
    ]
    console.report(facts, [*wording.table(summary), "", *_by_phase(plan, timing)])


def _by_phase(plan: Plan, timing: FftTiming) -> Iterator[str]:
    yield "Forward, in ms:"
    yield f"  axis  {'exchange':<8}" + "".join(f"{name:>12}" for name in (*PHASES, "total"))
    for axis, phases in timing.phases.items():
        cells = "".join(f"{1e3 * t:12.3f}" for t in (*phases.values(), sum(phases.values())))
        yield f"  {axis:<4}  {plan.exchanges.get(axis, 'none'):<8}{cells}"
