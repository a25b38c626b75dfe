"""Describe what a release offers to programs: names, arguments, flags, study keys and columns.

To freeze a release, check it out and run `python tests/surface.py tests/released/COMMIT`. What that writes is never
edited: test_released.py holds every later version to it.
"""

import dataclasses
import gzip
import hashlib
import importlib
import inspect
import json
import pkgutil
import re
import sys
import tempfile
import typing
import zipfile
from pathlib import Path

import pandas as pd
import typer
from pydantic import BaseModel

import kbench

ROOT = Path(__file__).parent.parent
WHOLLY_PUBLIC = ("kbench.stats", "kbench.analysis", "kbench.figures")
STORED = "cases targets raters conversations messages ratings answers calls surfaced samples items scores"


def find(path):
    """The object at `module:name`, or at `module:Class.member`."""
    module, _, names = path.partition(":")
    found = importlib.import_module(module)
    for name in filter(None, names.split(".")):
        found = getattr(found, name)
    return found


def arguments(function):
    """Each parameter's name, kind and default. A default that is no plain value is only marked as present."""

    def default(value):
        if value is inspect.Parameter.empty:
            return None
        return repr(value) if isinstance(value, str | int | float | tuple | None) else "..."

    return [
        [p.name, p.kind.name, default(p.default)] for p in inspect.signature(function).parameters.values()
    ]


def fields(kind):
    if issubclass(kind, BaseModel):
        return list(kind.model_fields)
    return [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []


def flags():
    from kbench.cli import app

    group = typer.main.get_command(app)
    return {
        name: [p.name if p.param_type_name == "argument" else p.opts[0] for p in command.params]
        for name, command in {"": group, **group.commands}.items()
    }


def study_keys(model=None, prefix=""):
    from kbench.study import Study

    def models_in(annotation):
        if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
            yield annotation
        for part in typing.get_args(annotation):
            yield from models_in(part)

    for name, field in (model or Study).model_fields.items():
        yield prefix + name
        for inner in models_in(field.annotation):
            if inner is not model:
                yield from study_keys(inner, f"{prefix}{name}.")


def sample_run(folder):
    (Path(folder) / "run.sqlite").write_bytes(
        gzip.decompress((ROOT / "tests/formats/1.sqlite.gz").read_bytes())
    )
    return kbench.load(folder)


def digest(table):
    return hashlib.sha256(table.to_csv(index=False, float_format="%.6f").encode()).hexdigest()[:16]


def tabulate(function, run):
    """The function's result, where the run, its probe results or its paired ratings are all that it needs."""
    given = {
        "run": lambda: run,
        "before": lambda: run,
        "after": lambda: run,
        "results": run.probe_results,
        "pairs": lambda: find("kbench.analysis.agreement_pairs:pair")(run),
    }
    needed = [name for name, _, default in arguments(function) if default is None]
    return function(*(given[name]() for name in needed)) if needed and set(needed) <= set(given) else None


def _modules():
    """The three public packages, and each module that the manual or a notebook names."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    imported = re.findall(r"from (kbench[\w.]*) import ([\w, ]+)", text)
    text += " ".join(
        f" {module}.{name.split()[0]}" for module, names in imported for name in names.split(",")
    )
    for module in pkgutil.walk_packages(kbench.__path__, "kbench."):
        if module.name.startswith(WHOLLY_PUBLIC) or re.search(rf"{re.escape(module.name)}\b", text):
            yield importlib.import_module(module.name)


def _names():
    yield from (f"kbench:{name}" for name in kbench.__all__)
    for module in _modules():
        source = inspect.getsource(module)
        own = re.findall(r"^(?:def|class) ([a-zA-Z]\w*)", source, re.MULTILINE)
        for assigned in re.findall(r"^([A-Z][\w, ]*?)(?::[^=\n]+)? = ", source, re.MULTILINE):
            own += assigned.split(", ")
        yield f"{module.__name__}:"
        yield from (f"{module.__name__}:{name}" for name in [*own, *getattr(module, "__all__", ())])


def describe():
    names, classes, columns = {}, {}, {}
    for path in _names():
        found = find(path)
        names[path] = arguments(found) if inspect.isfunction(found) else None
        if inspect.isclass(found) and found.__module__.startswith("kbench"):
            classes[path] = fields(found)
            for base in (base for base in found.__mro__ if base.__module__.startswith("kbench")):
                for name, member in vars(base).items():
                    if not name.startswith(("_", "model_")) or (name == "__init__" and not classes[path]):
                        names[f"{path}.{name}"] = arguments(member) if inspect.isfunction(member) else None
    with tempfile.TemporaryDirectory() as folder:
        run = sample_run(folder)
        tables = {name: getattr(run, name) for name in STORED.split()}
        for path in names:
            if names[path] and path.startswith(("kbench.analysis", "kbench:compare")):
                try:
                    table = tabulate(find(path), run)
                except kbench.InputError:  # it needs a run of another kind
                    continue
                if isinstance(table, pd.DataFrame):
                    columns[path] = list(table.columns)
    return {
        "names": names,
        "fields": classes,
        "flags": flags(),
        "study keys": list(study_keys()),
        "stored": {name: [list(table.columns), digest(table)] for name, table in tables.items()},
        "columns": columns,
    }


def freeze(stem):
    lines = (
        f" {json.dumps(section)}: "
        + (
            "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) + "\n }"
            if isinstance(part, dict)
            else json.dumps(part)
        )
        for section, part in describe().items()
    )
    stem.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(stem.with_suffix(".zip"), "w") as copies:
        find("kbench.workspace:create")(Path(folder))
        for file in sorted(Path(folder).rglob("*.*")):
            copies.write(file, file.relative_to(folder), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
