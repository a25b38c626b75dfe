"""The embedded judge's settings, kept in a file of their own so that a clinician can read the rubric."""

from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from kbench.errors import InputError
from kbench.files.documents import Strict, parse_toml, validate
from kbench.shipped import DATA

Table = dict[str, Any]


class _ScreenFile(Strict):
    extends: str | None = None
    cues: dict[str, Table] = {}  # by risk
    every_item: Table = {}
    items: dict[str, Table] = {}  # by item, with `for` holding each risk's own


def read_with_screen(path: Path) -> Table:
    """A rubric file's tables, with the settings that it names put where a rubric may also write them itself.

    Those that it does write come first, and `screen = false` leaves an item without any.
    """
    rubric = _tables(path)
    settings = _settings(rubric.pop("screen"), path, ()) if "screen" in rubric else {}
    risks, items = rubric.get("risks"), rubric.get("items")
    for key, risk in risks.items() if isinstance(risks, dict) else ():
        if isinstance(risk, dict) and key in settings.get("cues", ()):
            risk.setdefault("cues", settings["cues"][key])
    for item in (item for item in items if isinstance(item, dict)) if isinstance(items, list) else ():
        own = settings.get("items", {}).get(str(item.get("id")))
        if item.get("screen") is False:
            del item["screen"]
        elif own is not None and "screen" not in item:
            item["screen"] = settings["every_item"] | {key: own[key] for key in own if key != "for"}
            asked = risks if item.get("risks") == "all" else item.get("risks")
            for key, part in own.get("for", {}).items():
                if key in (asked or ()) and isinstance(wordings := item.setdefault("for", {}), dict):
                    off = {"weights": False} if own.get("weights") is False else {}
                    wordings[key] = _over({"screen": part | off}, wordings.get(key, {}))
    return rubric


def _settings(name: object, named_in: Path, seen: tuple[Path, ...]) -> Table:
    shipped = DATA / "screen" / f"{name}.toml"
    path = (shipped if "@" in str(name) and shipped.is_file() else named_in.parent / str(name)).resolve()
    if not path.is_file() or path in seen:
        raise InputError(
            f'{named_in}: {name!r} names no other file of settings for screen. Give "kbench@2", or a file beside it.'
        )
    file = validate(_ScreenFile, _tables(path), str(path))
    own = file.model_dump(exclude={"extends"})
    return dict(_over(_settings(file.extends, path, (*seen, path)), own)) if file.extends else own


def _tables(path: Path) -> Table:
    return deepcopy(_parsed(path, path.read_bytes()))


@lru_cache(maxsize=64)
def _parsed(path: Path, content: bytes) -> Table:
    """`content` is only part of the cache's key, so that an edited file is read again."""
    return parse_toml(path)


def _over(base: Any, own: Any) -> Any:
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {key: _over(base.get(key), value) for key, value in own.items()}
    return own
