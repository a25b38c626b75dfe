"""Content hashes that are the same on every machine."""

import hashlib
import json
import re
import sys
from typing import Any

from pydantic import BaseModel

# The fields of the first release, which hashed them even at their defaults. Never add to these.
_FIRST_FIELDS = {
    "Rubric": "name version description dimensions risk_dimensions risks cues items hash",
    "Item": "id question scale anchors examples dimension risk reply weight critical scored applies optional "
    "practice grader screen hash",
    "ScreenSettings": "take otherwise threshold more unlike words fault_words unless questions when severity "
    "under_age within late vouch clears helpline measure",
    "Cues": "low high imminent unlike words phrases urgent_words",
    "ModelSpec": "model url api_base function adapter temperature max_tokens reasoning_effort omit rename fixed "
    "extra_body headers keep_cut",
    "TargetSpec": "system_prompt",
    "Adapter": "messages reply finish_reason",
    "CaseSettings": "vignettes variables mix twins probes probe_sample probe_folders",
}


def content_hash(value: object) -> str:
    """Sixteen hex digits that change whenever the JSON form of `value` does."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def unused_fields(value: object) -> dict[Any, Any]:
    """The later fields that stand at their defaults, at any depth, for pydantic's `exclude`.

    Left out of what is hashed or compared, a new field changes nothing for those who do not use it.
    """
    if not isinstance(value, BaseModel):
        listed = enumerate(value) if isinstance(value, list | tuple) else ()
        parts = value.items() if isinstance(value, dict) else listed
        return {key: unused for key, part in parts if (unused := unused_fields(part))}
    first = {name for kind in type(value).__mro__ for name in _FIRST_FIELDS.get(kind.__name__, "").split()}
    return unused_fields(dict(value)) | {
        name: True
        for name, field in type(value).model_fields.items()
        if name not in first and getattr(value, name) == field.get_default(call_default_factory=True)
    }


def file_name(label: str) -> str:
    """A name that is safe on every file system, and differs between any two labels."""
    plain = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:60]
    is_device = sys.platform == "win32" and re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", plain)
    return plain if plain == label and not is_device else f"{plain}-{content_hash(label)[:6]}".lstrip("-")
