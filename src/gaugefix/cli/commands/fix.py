"""What `gaugefix landau` and the commands of the other gauges do."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from gaugefix.cli import console, launch, options, progress
from gaugefix.cli.commands import fix_report
from gaugefix.cli.failures import concerning
from gaugefix.cli.options import INPUT, OUTPUT, RUNNING, argument, file_option, option
from gaugefix.conditions.condition import CONDITIONS
from gaugefix.conditions.covariant import Covariant
from gaugefix.errors import SettingsError
from gaugefix.formats.checkpoint import is_checkpoint
from gaugefix.formats.staging import file_path, names_a_folder
from gaugefix.io.checkpointing import DEFAULT_SECONDS, check_interval
from gaugefix.jobs.fixing import Fixing, Job, naming_copies
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.paths import Files, lambda_in, make_folder, refuse_shared_paths
from gaugefix.jobs.single import fix_file
from gaugefix.solver.methods import METHODS
from gaugefix.solver.task import Task

File = Path | None
Text = str | None
_OUTPUT_DIR = "Write each input here under its own name. Finished ones are skipped."
_PRINT_EVERY = "Log F and θ every N iterations; 0 for never. By default, 10, and 0 on a terminal."
_LOW_MEMORY = "Keep the input in its file, and read it several times. Chosen if nothing else fits."
_SAVE_LAMBDA = (
    "Also write Λ in .npy, as Hermitian matrices of shape (t, z, y, x, N, N). With --output-dir, "
    "name a folder: each Λ goes there as IN.lambda.npy."
)
_CHOICES = "Reuse the kernel variants and algorithms of an earlier --json report, and tune nothing."


def fix(
    gauge: str,
    inputs: Annotated[
        list[Path], argument("IN", "Gauge field files, in any format and under any name.")
    ],
    output: Annotated[
        File, file_option(OUTPUT, "OUT", "The fixed field, for one input.", "--output", "-o")
    ] = None,
    output_dir: Annotated[File, option(OUTPUT, "DIR", _OUTPUT_DIR, readable=False)] = None,
    transform: Annotated[
        File, file_option(OUTPUT, "G", "Also write g(x), as SciDAC or, by name, .npy.")
    ] = None,
    transform_only: Annotated[
        bool, option(OUTPUT, "", "Write g(x) in place of the field.", "--transform-only")
    ] = False,
    save_lambda: Annotated[Text, option(OUTPUT, "FILE", _SAVE_LAMBDA)] = None,
    snapshots: Annotated[
        Text,
        option(
            OUTPUT,
            "X,Y,...",
            "Also write g as θ reaches each, to OUT.theta1e-8 etc. With --stop change, they are "
            "changes in F.",
        ),
    ] = None,
    plot: Annotated[
        File,
        file_option(
            OUTPUT, "FILE", "Draw θ by iteration, or F over --copies, as .png, .pdf or .svg."
        ),
    ] = None,
    format: options.Format = None,
    output_precision: options.OutputPrecision = None,
    rows: options.Rows = None,
    overwrite: options.Overwrite = False,
    start: Annotated[
        File,
        file_option(INPUT, "G", "Start from the g(x) of an earlier --transform of the same IN."),
    ] = None,
    extents: options.Extents = None,
    antiperiodic: options.Antiperiodic = None,
    ignore_checksum: options.IgnoreChecksum = False,
    # This is text, since a Path would lose the slash that marks a folder.
    checkpoint: Annotated[
        Text, option(RUNNING, "FILE", "Save g here at times and on SIGTERM; resume from it.")
    ] = None,
    checkpoint_every: Annotated[
        float, option(RUNNING, "SECONDS", "The time between checkpoints.")
    ] = DEFAULT_SECONDS,
    print_every: Annotated[int | None, option(RUNNING, "N", _PRINT_EVERY)] = None,
    device: options.Device = "cpu",
    choices: Annotated[File, file_option(RUNNING, "REPORT", _CHOICES)] = None,
    low_memory: Annotated[bool, option(RUNNING, "", _LOW_MEMORY, "--low-memory")] = False,
    threads: options.Threads = None,
    ranks: options.Ranks = None,
    groups: Annotated[
        int, option(RUNNING, "N", "Split the ranks into N groups that take different files.")
    ] = 1,
    json: options.Json = False,
    **from_the_table: Any,
) -> None:
    check_interval(checkpoint_every)
    task = Task.named(gauge, snapshots=_parse_snapshots(snapshots), **from_the_table)
    settings = task.settings
    if settings.seed is not None and not (
        settings.copies
        or settings.anneal_sweeps
        or METHODS[settings.method].random
        or issubclass(CONDITIONS[gauge], Covariant)
    ):
        console.warn("--seed does nothing here; --copies 1 gives a random start")
    if print_every is not None and print_every < 0:
        raise SettingsError(f"--print-every must be 0 or more, not {print_every}")
    like = Files(
        input=inputs[0],
        output=inputs[0],
        transform=transform,
        transform_only=transform_only,
        lambda_=None if save_lambda is None else (Path if output_dir else file_path)(save_lambda),
        start=start,
        overwrite=overwrite,
        format=format,
        precision=output_precision,
        rows=rows,
        extents=options.parse_extents(extents),
        antiperiodic=options.parse_axes(antiperiodic),
        ignore_checksum=ignore_checksum,
        low_memory=low_memory,
        snapshots=task.snapshots,
        snapshot_measure=settings.stop,
        checkpoint_every=checkpoint_every,
    )
    members = _members(inputs, output, output_dir, like, checkpoint, groups)
    comm, grid = launch.world(), options.parse_ranks(ranks)
    members = [naming_copies(files, task, comm) for files in members]
    with comm.together():
        pinned = fix_report.choices_in(choices) if choices else None
        for files in members if comm.rank == 0 else ():
            if output_dir is None or plot or files.checkpoint:
                refuse_shared_paths(files, plot)
        if comm.rank == 0 and checkpoint and names_a_folder(checkpoint):
            make_folder(Path(checkpoint))
        if comm.rank == 0 and like.lambda_ and output_dir:
            make_folder(like.lambda_)
        if plot and comm.rank == 0:
            overwrite = _check_plot(plot, output_dir, overwrite, bool(output_dir or checkpoint))
    machine = Machine.start(comm, threads, device, grid, pinned)

    def draw(facts: Sequence[Mapping[str, Any]]) -> None:
        with comm.together():
            if plot and comm.rank == 0:
                from gaugefix.cli import plots

                plots.fixings(plot, facts, overwrite)

    if output_dir is not None:
        from gaugefix.cli.commands.fix_ensemble import fix_all

        return fix_all(members, output_dir, task, machine, groups, print_every, draw)
    [files], title = members, task.condition.name.title()
    following = progress.following_iterations(title, settings, print_every)
    with concerning(files.input), following as callbacks:
        done = fix_file(Job.of(files, task, comm), machine, callbacks, fix_report.facts)
    if isinstance(done, Fixing):
        facts, lines = fix_report.facts(done), fix_report.lines(done)
    else:
        facts, lines = done, [fix_report.already_done(files.output, done)]
    draw([facts])
    console.report_written(files.outputs.values(), facts, lines)


def _parse_snapshots(text: str | None) -> list[float]:
    try:
        return [] if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise SettingsError(f"--snapshots takes a list like 1e-8,1e-10, not {text!r}") from None


def _members(
    inputs: Sequence[Path], output: File, folder: File, like: Files, saved: Text, groups: int
) -> list[Files]:
    """The files of each input. `like` has all that they share."""
    if like.transform and like.transform_only:
        raise SettingsError("--transform-only writes g(x) as the output, so leave out --transform")
    if folder is None:
        if len(inputs) > 1:
            raise SettingsError(f"{len(inputs)} inputs need --output-dir DIR; --output is for one")
        if output is None:
            raise SettingsError("give --output OUT (or -o), or --output-dir DIR")
        if groups != 1:
            raise SettingsError("--groups needs --output-dir")
        return [
            replace(like, output=output, checkpoint=None if saved is None else file_path(saved))
        ]
    if output is not None:
        raise SettingsError("--output and --output-dir exclude each other")
    if like.transform:
        raise SettingsError("--transform names one file; with --output-dir, use --transform-only")
    if like.start:
        raise SettingsError("--start belongs to one input, so it cannot go with --output-dir")
    return [
        replace(
            like,
            input=x,
            output=folder / x.name,
            lambda_=like.lambda_ and lambda_in(like.lambda_, x),
            checkpoint=_checkpoint_of(x, saved, folder),
        )
        for x in inputs
    ]


def _checkpoint_of(input: Path, given: Text, output_dir: Path) -> File:
    """An ensemble member's checkpoint. One that version 0.1 left beside the folder is resumed."""
    if given is None:
        return None
    beside = Path(f"{Path(given)}.{input.name}")
    is_folder = names_a_folder(given) or os.path.isdir(given) or Path(given) == output_dir
    if is_folder and not is_checkpoint(beside):
        return Path(given, f"{input.name}.checkpoint")
    return beside


def _check_plot(path: Path, folder: File, overwrite: bool, resumable: bool) -> bool:
    """Return whether it may be replaced. A command that can be run again redraws its plot."""
    from gaugefix.cli import plots

    if folder is not None and path.parent == folder:
        make_folder(folder)
    overwrite = overwrite or (resumable and plots.is_of_fixings(path))
    plots.check(path, overwrite)
    return overwrite
