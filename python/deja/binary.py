"""Finds the `deja` binary and ONNX Runtime's library."""

import importlib.metadata
import importlib.util
import os
import shutil
from pathlib import Path

from .errors import Unavailable


def find_binary() -> str:
    """The one that `DEJA_BINARY` names, else the wheel's own, else the one on `PATH`."""
    if named := os.environ.get("DEJA_BINARY"):
        return named
    try:
        installed = importlib.metadata.files("deja-runtime") or []
    except importlib.metadata.PackageNotFoundError:
        installed = []
    own = (str(file.locate()) for file in installed if file.name == "deja")
    if found := next(filter(os.path.isfile, own), None) or shutil.which("deja"):
        return found
    raise Unavailable("the deja binary is not installed; install the wheel, or name the binary in DEJA_BINARY")


def environment() -> dict[str, str]:
    """This process's variables, naming the `onnxruntime` wheel's library unless they name another."""
    variables = dict(os.environ)
    # Importing the package would load the library into this process too.
    package = importlib.util.find_spec("onnxruntime")
    if package and package.origin and not variables.get("ORT_DYLIB_PATH"):
        for library in Path(package.origin).parent.glob("capi/libonnxruntime.*"):
            variables["ORT_DYLIB_PATH"] = str(library)
    return variables
