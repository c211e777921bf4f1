"""How a command is run."""

from collections.abc import Callable, Sequence
from functools import partial

from gaugefix.cli import console, ending, failures, launch, launcher
from gaugefix.cli.commands import ALIASES, NAMES, command_named
from gaugefix.cli.parameters import flags_of, read_plainly
from gaugefix.comm.communicator import SERIAL, Communicator
from gaugefix.errors import ResourceError
from gaugefix.io.checkpointing import handling_stop_signals
from gaugefix.tuning.store import COMPILING

Work = Callable[[], None]


def run(arguments: Sequence[str], work: Work) -> int:
    """Do the `work` that `interpret` made of this command line, and return the exit status."""
    # The parser may fail before it reaches --json, and that failure must be JSON too.
    with console.session(arguments, partial(_is_a_flag, arguments)):
        place, arguments = launcher.detect(), arguments or ["--help"]
        if place.size != 1 and _asks_for_help_or_version(arguments):
            return _run_on(SERIAL, arguments, work) if place.rank == 0 else 0
        try:
            launch.make_cuda_context(place, arguments)
            comm = launch.world()
        except ResourceError as error:
            return ending.without_mpi(place.rank, failures.explain(error))
        return _run_on(comm, arguments, work)


def _run_on(comm: Communicator, arguments: Sequence[str], work: Work) -> int:
    end, failure = ending.SharedExit(comm), None
    try:
        with handling_stop_signals(failures.interrupt), console.speaking(comm.rank == 0):
            launch.require_same_arguments(comm, arguments)
            with console.announcing_compiles(COMPILING):
                work()
    except BaseException as error:
        # Even a bug must end the other ranks, which would wait for this one for ever.
        if comm.size == 1 and not failures.is_expected(error):
            raise
        failure = failures.explain(error)
    return end.agree(failure)


def interpret(arguments: Sequence[str]) -> Work:
    """Read the command line, import what it needs, and return its work.

    A wrong command line raises nothing until that work is called, when all ranks can end together.
    """
    if arguments and arguments[0] in NAMES + ALIASES:
        command = command_named(arguments[0])
        if (values := read_plainly(command, arguments[1:])) is not None:
            return partial(command, **values)
    from gaugefix.cli import typer_app

    return partial(typer_app.run, arguments or ["--help"])


def _asks_for_help_or_version(arguments: Sequence[str]) -> bool:
    """Help and version need no MPI. After `--`, or as an option's value, they are only names."""
    asking = {"-h", "--help", "--version"}
    if asking.isdisjoint(arguments):
        return False
    from gaugefix.cli import typer_app

    flags, words = typer_app.all_flags(), iter(arguments)
    for word in words:
        if word in asking or word == "--":
            return word != "--"
        if flags.get(word):
            next(words, None)
    return False


def _is_a_flag(arguments: Sequence[str], word: str) -> bool:
    """Whether any command has this flag.

    The running command's are tried first, since a job that ran out of memory cannot import Typer.
    """
    if arguments and arguments[0] in NAMES and word in flags_of(command_named(arguments[0])):
        return True
    from gaugefix.cli import typer_app

    return word in typer_app.all_flags()
