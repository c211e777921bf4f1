"""Everything that the command prints, and its exit, go through here."""

import codecs
import io
import json
import logging
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn, TextIO

JSON_VERSION = 1

# For a locale without these symbols.
_ASCII = {"θ": "theta", "β": "beta", "ω": "omega", "α": "alpha", "Δ": "Delta", "†": "^dagger"}
_ASCII |= {"Λ": "Lambda", "ξ": "xi", "π": "pi", "µ": "u", "²": "^2", "³": "^3", "±": "+-"}
_ASCII |= {"×": "x", "−": "-", "–": "-", "≤": "<=", "≠": "!=", "…": "~"}
_OPTION = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@']")
_ERASE_LINE = "\r\x1b[2K"


@dataclass
class _Session:
    """The state of one command's output. `names` are the user's words that look like options."""

    as_json: bool = False
    as_csv: bool = False
    is_a_flag: Callable[[str], bool] = bool
    names: Sequence[str] = ()
    quiet: bool = False
    has_bar: bool = False
    has_log: bool = False
    said_compiling: bool = False
    unwritten: OSError | None = None
    warnings: list[str] = field(default_factory=list)


_session = _Session()


@contextmanager
def session(arguments: Sequence[str], is_a_flag: Callable[[str], bool] = bool) -> Iterator[None]:
    """Take charge of the standard streams and of warnings, for one command."""
    global _session
    parts = (part for word in arguments for part in re.split(r"^--[a-z-]+=|/", word))
    names = sorted((part for part in parts if _OPTION.search(part)), key=len, reverse=True)
    _session = _Session("--json" in arguments, "--csv" in arguments, is_a_flag, names)
    codecs.register_error("gaugefix.spell", _spell_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="gaugefix.spell")
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: warn(with_flags(str(message)))
        yield


class CompileNotice(logging.Handler):
    """The log line that says, once for each command, that kernels are being compiled.

    Beside JSON or CSV it goes to standard error, but only if that is a terminal or has the log of
    a fixing. Otherwise a script could find more than the one line of a failure there.
    """

    def emit(self, record: logging.LogRecord) -> None:
        for_a_reader = not (_session.as_json or _session.as_csv)
        if not _session.said_compiling and (for_a_reader or _session.has_log or log_is_terminal()):
            _session.said_compiling = True
            try:
                log(record.getMessage())
            except OSError as error:  # the work goes on, and `report` raises this
                _session.unwritten = error if for_a_reader else None


@contextmanager
def announcing_compiles(logger: logging.Logger) -> Iterator[None]:
    handler, level = CompileNotice(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def expect_log() -> None:
    """Note that this command logs its progress."""
    _session.has_log = True


@contextmanager
def speaking(aloud: bool) -> Iterator[None]:
    """Every rank has the same things to say, so all but one keep quiet."""
    _session.quiet = not aloud
    try:
        with redirect_stdout(sys.stdout if aloud else io.StringIO()):  # the parser prints help
            yield
    finally:
        _session.quiet = False


def silence() -> None:
    """Discard whatever this process or its libraries write to standard error from now on."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def log(line: str) -> None:
    """A line about work in progress."""
    _write(_log_stream(), [line])


def log_is_terminal() -> bool:
    return _is_terminal(_log_stream())


@contextmanager
def bar_stream() -> Iterator[TextIO | None]:
    """Where a one-line progress bar may be drawn, if anyone is watching."""
    watched = _is_terminal(sys.stderr) and not _session.quiet
    _session.has_bar = watched and os.environ.get("TERM") != "dumb"
    try:
        yield sys.stderr if _session.has_bar else None
    finally:
        _session.has_bar = False


def warn(message: str) -> None:
    _session.warnings.append(message)
    _write(sys.stderr, [f"gaugefix: warning: {message}"])


def complain(message: str) -> None:
    """A failure that the command outlives."""
    _write(sys.stderr, [f"gaugefix: error: {message}"])


def report(facts: Mapping[str, object], lines: Iterable[str]) -> None:
    """The outcome: `facts` under --json, and otherwise `lines`."""
    if _session.unwritten:
        raise _session.unwritten
    if _session.as_json:
        whole = {"version": JSON_VERSION, **facts, "warnings": _session.warnings}
        lines = json.dumps(fit_for_json(whole), indent=2, allow_nan=False).split("\n")
    _write(sys.stdout, lines)


def report_written(paths: Iterable[object], facts: Mapping[str, object], lines: list[str]) -> None:
    """As `report`, once files are published: a failure to report must not cast doubt on them."""
    try:
        report(facts, lines)
    except OSError as error:
        written = " and ".join(str(path) for path in paths if path)
        cause = f"{error.strerror}; the report is lost, but {written} was written in full"
        raise OSError(error.errno, cause, error.filename) from error


def show(lines: Iterable[str]) -> None:
    """Lines for a reader, which --json leaves out."""
    if not _session.as_json:
        _write(sys.stdout, lines)


def fail(message: str, status: int, facts: Mapping[str, object], trace: str = "") -> None:
    with suppress(OSError):
        report({**facts, "error": message, "exit_status": status}, [])
    with suppress(OSError):
        _write(sys.stderr, [*trace.splitlines(), f"gaugefix: error: {message}"])


def leave(status: int) -> NoReturn:
    sys.exit(status)


def _log_stream() -> TextIO:
    return sys.stderr if _session.as_json or _session.as_csv else sys.stdout


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _write(stream: TextIO | None, lines: Iterable[str]) -> None:
    """Write and flush. A reader that has gone, as `head` does, is no reason to lose the work."""
    text = "\n".join(map(printable, lines))
    if stream is None or not text or _session.quiet:
        return
    if _session.has_bar and stream.isatty():
        text = _ERASE_LINE + text
    try:
        # An unbuffered stream hides a short write. The line's end, written apart, then fails.
        print(text, file=stream, flush=True)
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or Python tries again at exit, and complains
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            name = "standard output" if stream is sys.stdout else "standard error"
            raise OSError(error.errno, error.strerror, name) from error


def flag(name: str) -> str:
    """The command's spelling of one of the library's options."""
    return "--" + {"momenta": "momentum", "lambda_": "lambda"}.get(name, name).replace("_", "-")


def with_flags(message: str) -> str:
    """Respell the library's `rows=3` as --rows 3, and its `overwrite=True` as --overwrite.

    The user's own text is left alone: names from the command line, and what is in quotes.
    """

    def respelt(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name is None or not _session.is_a_flag(flag(name)):
            return match[0]
        if value and value.startswith("("):
            value = ".".join(re.findall(r"[\w-]+", value.upper()))
        return flag(name) if value in (None, "True") else flag(name) + " " + value.strip("'")

    own = [*map(re.escape, _session.names), r"(?<!\w)'[^']*'(?!\w)"]
    return re.sub("|".join([*own, _OPTION.pattern]), respelt, message)


def csv_text(text: str, guard: str) -> str:
    """Text for a CSV cell, which begins with `guard` if a spreadsheet would run it as a formula."""
    return guard * bool(_FORMULA.match(text)) + "\n".join(map(printable, text.split("\n")))


def printable(text: str) -> str:
    """File names and headers can hold anything, including what a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _escaped(c) for c in text)


def _escaped(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # a byte of a file name that the locale cannot decode
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode("ascii")


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    characters = error.object[error.start : error.end]
    return "".join(_ASCII.get(c) or _escaped(c) for c in characters), error.end


def fit_for_json(value: object) -> Any:
    """JSON has no NaN or infinity, and no text that is not Unicode."""
    match value:
        case Mapping():
            return {fit_for_json(key): fit_for_json(item) for key, item in value.items()}
        case list() | tuple():
            return [fit_for_json(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
        case str() | os.PathLike():
            raw = str(value).encode("utf-8", "surrogateescape")
            return raw.decode("utf-8", "backslashreplace")
    return value
