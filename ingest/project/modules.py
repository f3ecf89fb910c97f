"""Loads users' modules, always from their source: cached bytecode can outlive a quick edit."""

import builtins
import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from ingest.errors import UsageError

PACKAGE = "transforms"
_OWN_CODE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_roots: dict[str, str] = {}
"""The folder behind each top-level package of users' code."""


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        module.__dict__["__builtins__"] = vars(builtins) | {"__import__": functools.partial(_import, module)}
        super().exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        location = _location(name)
        if location is None:
            return None
        for file in (os.path.join(location, "__init__.py"), location + ".py"):
            if os.path.isfile(file) and ("." in name or file.endswith("__init__.py")):
                return spec_from_file_location(name, file, loader=_Loader(name, file))
        return ModuleSpec(name, None, is_package=True) if os.path.isdir(location) else None


def _location(name: str) -> str | None:
    top, *rest = name.split(".")
    return os.path.join(_roots[top], *(part.replace("\uff0e", ".") for part in rest)) if top in _roots else None


def _import(
    importer: ModuleType,
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    """`import helper` looks beside the importer, then in transforms/, so that two steps can each have a lib.py."""
    first = name.partition(".")[0]
    if not level and first not in sys.stdlib_module_names:
        for package in (importer.__package__, importer.__name__.partition(".")[0], PACKAGE):
            location = _location(full := f"{package}.{first}")
            if location and full != importer.__name__ and _holds_code(location, first):
                module = __import__(f"{package}.{name}", fromlist=fromlist or ())
                return module if fromlist else sys.modules[full]
    return __import__(name, globals, locals, fromlist or (), level)


@functools.cache
def _holds_code(location: str, name: str) -> bool:
    if os.path.isfile(location + ".py") or os.path.isfile(os.path.join(location, "__init__.py")):
        return True
    # As in Python itself, a plain folder does not hide an installed package.
    return os.path.isdir(location) and name not in sys.modules and importlib.util.find_spec(name) is None


def _name(file: str, project: str) -> str:
    if not _roots:
        sys.meta_path.insert(0, _Finder())
    root, package = os.path.join(project, "transforms"), PACKAGE
    if _roots.setdefault(PACKAGE, root) != root:
        forget()
        _roots[PACKAGE] = root
    if not file.startswith(root + os.sep):
        root = os.path.dirname(file)
        package = next((name for name, folder in _roots.items() if folder == root), f"_transforms{len(_roots)}")
        _roots[package] = root
    parts = os.path.relpath(file, root).removesuffix(".py").split(os.sep)
    return ".".join([package, *(part.replace(".", "\uff0e") for part in parts)])


def forget() -> None:
    """The next load runs every module afresh."""
    _holds_code.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] in _roots]:
        del sys.modules[name]


def load_module(file: str, project: str) -> ModuleType:
    try:
        return importlib.import_module(_name(file, project))
    except SyntaxError as error:
        raise UsageError(f"SyntaxError: {error.msg}", "correct the module", error.filename, error.lineno) from None
    except BaseException as error:
        frames = user_frames(error)
        where = (frames[-1].filename, frames[-1].lineno) if frames else (file, None)
        raise UsageError(f"loading the module raised {describe(error)}", "correct the module", *where) from None


def load(file: str, project: str, function: str, used_by: str, takes: str = "") -> Callable[..., Any]:
    if not os.path.isfile(file):
        raise UsageError(f"the module of {used_by} is missing", f"create {file} with a function {function}()")
    module = load_module(file, project)
    found: Callable[..., Any] | None = getattr(module, function, None)
    if not callable(found):
        raise UsageError(f"the module of {used_by} has no function {function}()", f"define {function}() in it", file)
    if takes:
        _check_signature(found, takes, f"{function}() of {used_by}", file)
    return found


def _check_signature(function: Callable[..., Any], takes: str, label: str, file: str) -> None:
    import inspect

    try:
        inspect.signature(function).bind(*takes.split(","))
    except TypeError:
        raise UsageError(f"{label} must take ({takes})", "correct its parameters", file) from None
    except ValueError:  # a built-in may have no signature to check
        return
    if inspect.iscoroutinefunction(function):
        raise UsageError(f"{label} is async", "make it a plain function", file)


def describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"SystemExit: the module called sys.exit({error.code!r})"
    return f"{type(error).__name__}: {error}".removesuffix(": ").encode("utf-8", "backslashreplace").decode()


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    folders = tuple(folder + os.sep for folder in _roots.values())
    frames = traceback.StackSummary.extract(traceback.walk_tb(error.__traceback__), lookup_lines=False)
    return [f for f in frames if f.filename.startswith(folders) and not f.filename.startswith(_OWN_CODE)]
