"""Build the library that embeds this very Python. Only users of the C interface ever do."""

import hashlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import redirect_stdout
from importlib import metadata
from pathlib import Path

from gaugefix import __version__
from gaugefix.errors import ResourceError
from gaugefix.tuning.store import cache_folder

INCLUDE = Path(__file__).resolve().with_name("include")
_NAME = "libgaugefix.dylib" if sys.platform == "darwin" else "libgaugefix.so"


def compiler_flags() -> list[str]:
    return [f"-I{INCLUDE}"]


def linker_flags() -> list[str]:
    folder = library().parent
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lgaugefix"]


def library() -> Path:
    """The shared library's path. It is built at first use, by any number of processes at once."""
    source, header = _source(), (INCLUDE / "gaugefix.h").read_text()
    identity = repr((source, header, sys.version, _cffi_version()))
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    path = cache_folder().absolute() / "c" / f"{__version__}-{digest}" / _NAME
    if not path.exists():
        command = [*_compiler(), "-shared", "-fPIC", "-O1", "-pthread", *compiler_flags()]
        python = _python_flags()
        if sys.platform == "darwin":
            command.append(f"-Wl,-install_name,{path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            whole, built = Path(folder, "library.c"), Path(folder, _NAME)
            _emit(whole, f"_gaugefix_{digest}", source, header)
            _run([*command, str(whole), "-o", str(built), *python, "-ldl", "-lm"])
            built.replace(path)
    return path


def _source() -> str:
    """library.c, preceded by the paths that let it find this Python with no variables set."""
    package = INCLUDE.parents[2]
    # The first entry is only the folder of the script, or the one in which it was started.
    folders = [os.path.abspath(entry) for entry in sys.path[not sys.flags.safe_path :]]
    if package not in (Path(folder).resolve() for folder in folders):
        folders.insert(0, str(package))
    facts = {
        "EXECUTABLE": sys.executable,
        "STANDARD_LIBRARY": sysconfig.get_path("stdlib"),
        "SEARCH_PATH": ascii(folders),
    }
    lines = [f"#define {name} {_c_string(text)}\n" for name, text in facts.items()]
    return "".join(lines) + INCLUDE.with_name("library.c").read_text()


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _emit(path: Path, module: str, source: str, header: str) -> None:
    """Have cffi write the whole library's C to `path`.

    It is told of the types in both files, and of the functions that Python provides.
    """
    import cffi

    types = re.findall(r"^typedef struct (?:\{.*?^\}|\w+) \w+;", header + source, re.M | re.S)
    twins = re.findall(r"^static (int python_.*?;)", source, re.M | re.S)
    ffi = cffi.FFI()
    ffi.embedding_api("\n".join([*types, *(f'extern "Python" {twin}' for twin in twins)]))
    ffi.embedding_init_code(
        f"from {module} import ffi\nfrom gaugefix.c.calls import attach\nattach(ffi)"
    )
    ffi.set_source(module, source)
    with redirect_stdout(io.StringIO()):  # a Makefile would take its chatter for flags
        ffi.emit_c_code(str(path))


def _cffi_version() -> str:
    try:
        return metadata.version("cffi")
    except metadata.PackageNotFoundError as error:
        raise ResourceError(
            'the C interface needs cffi; install the `c` extra, with `pip install ".[c]"` in the '
            "source folder, or `pip install cffi`"
        ) from error


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CC", ""))
    choices = [named] if named else [["cc"], ["gcc"], ["clang"]]
    for command in choices:
        if shutil.which(command[0]):
            return command
    tried = ", ".join(command[0] for command in choices)
    raise ResourceError(f"the C interface needs a C compiler, and found no {tried}; set CC to one")


def _python_flags() -> list[str]:
    """The flags that compile against this Python, and find its shared library at run time."""
    variable, include = sysconfig.get_config_var, sysconfig.get_path("include")
    if not Path(include, "Python.h").exists():
        raise ResourceError(
            f"the C interface needs Python's headers, and {include} has no Python.h; install "
            "them, as with `apt install python3-dev`"
        )
    # Conda's and Debian's Python are linked statically, and yet come with a shared library.
    stem = f"libpython{variable('LDVERSION')}"
    for folder in (variable("LIBDIR"), Path(sys.base_prefix, "lib"), variable("LIBPL")):
        for name in (f"{stem}.so.1.0", f"{stem}.so", f"{stem}.dylib"):
            if folder and (path := Path(folder, name)).exists():
                return [f"-I{include}", str(path), f"-Wl,-rpath,{folder}"]
    raise ResourceError(
        f"the C interface needs Python as a shared library, and {sys.base_prefix} has no "
        f"{stem}.so; install it, as with `apt install libpython3-dev`, or use a Python that was "
        "configured with --enable-shared"
    )


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ResourceError(
            f"{command[0]} could not build the C interface; set CC to another compiler. "
            f"It said: {done.stderr.strip()[-2000:]}"
        )
