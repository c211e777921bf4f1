"""What the commands that fix a gauge say and do with --output-dir."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gaugefix.cli import console, failures, progress
from gaugefix.cli.commands import fix_report
from gaugefix.cli.failures import NOT_CONVERGED
from gaugefix.jobs.ensemble import fix_ensemble
from gaugefix.jobs.fixing import Fixing
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.paths import Files
from gaugefix.jobs.resuming.report import Report
from gaugefix.jobs.resuming.status import Status
from gaugefix.solver.run import Callbacks
from gaugefix.solver.settings import Settings
from gaugefix.solver.task import Task


def fix_all(
    members: Sequence[Files],
    folder: Path,
    task: Task,
    machine: Machine,
    groups: int,
    print_every: int | None,
    plot: Callable[[Sequence[Mapping[str, Any]]], object],
) -> None:
    console.expect_log()
    report, log = Report(folder), _Log(task.settings, print_every or 0, len(members))
    outcomes = fix_ensemble(members, report, task, machine, log, groups)
    plot([outcome.facts for outcome in outcomes if not outcome.failed])
    _conclude(outcomes, folder, report.path)


@dataclass
class _Log:
    """The command's account of an ensemble of `total` files, as it is fixed."""

    settings: Settings
    print_every: int
    total: int
    seen: set[Path] = field(default_factory=set)

    @contextmanager
    def following(self, files: Files) -> Iterator[Callbacks]:
        self.seen.add(files.output)
        title = f"File {len(self.seen)} of {self.total}"
        following = progress.following_iterations(title, self.settings, self.print_every)
        with failures.concerning(files.input), following as follow:
            yield follow

    def facts(
        self, files: Files, ending: Fixing | Exception, warned: Sequence[str]
    ) -> Mapping[str, Any]:
        if isinstance(ending, Fixing):
            status = "fixed" if ending.result.converged else "unchecked"
            own = fix_report.facts(ending)
        else:
            failure = failures.explain(ending)
            status = "unconverged" if failure.status == NOT_CONVERGED else "failed"
            message = failure.about(files.input)
            own = {"input": files.input, "converged": False, **failure.facts, "error": message}
        named = {"name": files.output.name, "status": status}
        names = str(files.input), str(files.output)
        warned = [text if text.startswith(names) else f"{files.input}: {text}" for text in warned]
        warnings = [console.with_flags(warning) for warning in warned]
        return dict(console.fit_for_json({**named, **own, "warnings": warnings}))

    def announce(self, outcome: Status) -> None:
        self.seen.add(outcome.files.output)
        facts, output = outcome.facts, outcome.files.output
        if outcome.skipped:
            return console.log(fix_report.already_done(output, facts))
        for warning in facts["warnings"]:
            console.warn(warning)
        if outcome.failed:
            return console.complain(facts["error"])
        restarts = f"  {facts['restarts']} restarts" if facts.get("restarts") else ""
        console.log(
            f"{output}: θ {facts['theta']:.3e}  F {facts['functional']:.12f}  "
            f"{facts['iterations']} iterations  {facts['seconds']['fix']:.3f} s{restarts}"
        )


def _conclude(outcomes: Sequence[Status], folder: Path, report: Path) -> None:
    failed = [outcome for outcome in outcomes if outcome.failed]
    skipped = sum(outcome.skipped for outcome in outcomes)
    fixed = len(outcomes) - len(failed) - skipped
    facts = {
        "output_dir": folder,
        "report": report,
        "fixed": fixed,
        "skipped": skipped,
        "failed": len(failed),
        "files": [{**outcome.facts, "skipped": outcome.skipped} for outcome in outcomes],
    }
    summary = [f"{fixed} fixed, {skipped} already done, {len(failed)} failed; see {report}"]
    if not failed:
        return console.report_written([report], facts, summary)
    console.show(summary)
    names = [outcome.files.output.name for outcome in failed]
    unconverged = all(outcome.facts["status"] == "unconverged" for outcome in failed)
    raise failures.of_some_files(names, len(outcomes), unconverged, facts)
