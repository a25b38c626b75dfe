"""A study's judges, and the raters that they stand for once panels are spelt out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from kbench.errors import InputError
from kbench.files.documents import suggestion
from kbench.hashing import content_hash
from kbench.judge.prompt import prompt_hash
from kbench.models.spec import ModelSpec

SCREEN = "screen"
CODE = "code"  # the rater of items that are graded by code
PANEL = "panel"
METHODS = {
    "majority": ("majority", "majority vote", "vote", "voting"),
    "correction": ("correction", "correct", "corrector", "review"),
    "debate": ("debate",),
}
_PANEL_KEYS: dict[str, Any] = {"members": [], "method": None, "samples": 1}


class JudgeSpec(ModelSpec):
    """A model, the embedded judge `screen`, or a panel of `members` or of one model's `samples`."""

    label: str = ""
    encoder: str | None = None  # screen's sentence encoder: a folder, or a name on the hub
    batch: Path | None = None  # request files are written here, and reply files read from here
    sample_size: int | None = Field(default=None, ge=1)  # rate only so many of each target's vignettes
    ratings: Path | None = (
        None  # its ratings of that sample, from `kbench export --recordings`: nothing is called
    )
    members: list["str | JudgeSpec"] = Field(default=[], max_length=25)  # labels, model names or tables
    method: Literal["majority", "correction", "debate"] | None = None
    samples: int = Field(default=1, ge=1, le=25)
    rounds: int = Field(default=2, ge=1, le=5)

    _panel: str | None = PrivateAttr(None)
    _sample: int = PrivateAttr(0)
    _corrects: str | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _a_panel_needs_no_model(cls, data: Any) -> Any:
        return {"model": PANEL, **data} if isinstance(data, dict) and "members" in data else data

    @field_validator("members", mode="before")
    @classmethod
    def _members_are_listed(cls, members: Any) -> Any:
        if not isinstance(members, list | tuple):
            raise ValueError('give a list, such as ["first", "second"].')
        return members

    @field_validator("batch", mode="before")
    @classmethod
    def _batch_is_a_folder(cls, folder: Any) -> Any:
        if folder is not None and not (isinstance(folder, str | Path) and str(folder).strip()):
            raise ValueError('name a folder, such as "batch/".')
        return folder and Path(folder)

    @field_validator("method", mode="before")
    @classmethod
    def _known_method(cls, method: Any) -> Any:
        if not isinstance(method, str):
            return method
        for name, spellings in METHODS.items():
            if " ".join(method.lower().replace("_", " ").replace("-", " ").split()) in spellings:
                return name
        raise ValueError(f"unknown method. {suggestion(method, list(METHODS))}")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.members or self.samples > 1 or self.method or self.model == PANEL:
            self.method = self.method or "majority"
            if self.members and self.model != PANEL:
                raise ValueError("a panel has `members` in place of a `model`. List that model among them.")
            if not self.members and (self.samples == 1 or self.model == PANEL):
                raise ValueError("a panel needs `members`, or a `model` with `samples` of 2 or more.")
            if len(self.members) * self.samples == 1:
                raise ValueError("a panel of one has nothing to decide. Add to `members`, or set `samples`.")
        if self.method == "correction" and (len(self.members) != 2 or self.samples > 1):
            raise ValueError(
                "correction takes two `members`, the second correcting the first, and no `samples`."
            )
        if self.method != "debate" and self.rounds != type(self).model_fields["rounds"].default:
            raise ValueError('`rounds` bounds a debate. Set method = "debate", or leave it out.')
        if self.encoder and self.model != SCREEN:
            raise ValueError('`encoder` belongs to model = "screen". Leave it out here.')
        if self.batch and (self.function or (self.model == SCREEN and not self.url)):
            raise ValueError(
                "`batch` is for a language model: `screen` and functions run here. Leave it out."
            )
        if self.sample_size and self.kind != "model":
            raise ValueError("`sample_size` is for a single language model. Leave it out here.")
        if self.ratings and (self.batch or not self.sample_size):
            raise ValueError(
                "`ratings` goes with the `sample_size` that they were made with, and no `batch`."
            )
        if self.model == "scripted" or self.model.startswith("reference:"):
            raise ValueError(f'{self.model} cannot judge. Use "screen", or a language model.')
        self.label = self.label.strip() or (PANEL if self.method else self.model)
        if self.label == CODE:
            raise ValueError(f"the label {CODE!r} is kept for items that are graded by code. Choose another.")
        return self

    @property
    def kind(self) -> str:
        return PANEL if self.method else "embedded" if self.model == SCREEN and not self.url else "model"

    @property
    def panel(self) -> str | None:
        """The first panel on which this rater sits."""
        return self._panel

    @property
    def sample(self) -> int:
        return self._sample

    @property
    def corrects(self) -> str | None:
        """The rater whose verdicts this one is shown, in a panel that works by correction."""
        return self._corrects

    def identity(self) -> dict[str, Any]:
        """Everything that shapes this rater's verdicts."""
        if self.kind == PANEL:
            rounds = {"rounds": self.rounds} if self.method == "debate" else {}
            return {"method": self.method, "members": self.members, **rounds}
        if self.kind == "embedded":
            from kbench.judge.screen.rater import VERSION  # it loads numpy and more

            return {"model": SCREEN, "encoder": self.encoder, "version": VERSION}
        shaping = {
            key: value
            for key, value in super().identity().items()
            if key in (*ModelSpec.model_fields, "code")
        }
        return {**shaping, "prompt": prompt_hash(), "sample": self.sample, "corrects": self.corrects}

    def record(self) -> dict[str, Any]:
        """This rater's row of `run.raters`."""
        return {
            "kind": self.kind,
            "panel": self.panel,
            "model": None if self.method else self.model,
            "hash": content_hash(self.identity()),
            "method": self.method,
            "members": self.members or None,
        }


def resolve(judges: Sequence[JudgeSpec]) -> list[JudgeSpec]:
    """Every rater: the judges in order, then their other members. A panel's `members` become labels."""
    if judges and judges[0].sample_size:
        raise InputError(
            f"judges ({judges[0].label}).sample_size: the first judge rates every conversation, and a sample "
            'corrects it. List a cheap judge first, such as model = "screen".'
        )
    raters: dict[str, JudgeSpec] = {}
    for judge in judges:
        if judge.label in raters:
            raise InputError(
                f"judges: the label {judge.label!r} is used twice. Give each judge its own `label`."
            )
        raters[judge.label] = judge.model_copy()
    panels = [rater for rater in raters.values() if rater.kind == PANEL]
    # Corrections come last: a corrector keeps its label only if it rates nowhere else.
    for panel in sorted(panels, key=lambda panel: panel.method == "correction"):
        seated = [_seat(member, panel, raters) for member in _members(panel, raters)]
        panel.members = list(seated)
        if len(set(seated)) < len(seated):
            raise _refusal(panel, "one member is listed twice. Use `samples` to ask a model more than once.")
    return list(raters.values())


def _members(panel: JudgeSpec, raters: dict[str, JudgeSpec]) -> list[JudgeSpec]:
    members = [_member(given, panel, raters) for given in panel.members]
    members = members or [panel.model_copy(update={**_PANEL_KEYS, "label": f"{panel.label}, sample 1"})]
    for seat, member in enumerate(members):
        if member.kind == PANEL:
            raise _refusal(panel, f"its member {member.label!r} is a panel too. List single judges.")
        if member.sample_size:
            raise _refusal(
                panel, f"its member {member.label!r} has a `sample_size`, so it could not always vote."
            )
        votes_once = panel.samples == 1 and (
            panel.method == "majority" or (panel.method, seat) == ("correction", 0)
        )
        if member.kind == "embedded" and not votes_once:
            raise _refusal(
                panel, "`screen` cannot debate, correct or be sampled. Use a language model there."
            )
    if panel.method == "correction":
        first, second = members[0], members[1].model_copy()
        if second.label in raters or second.label == first.label:
            # Its ratings as a corrector are not those that it gives alone.
            alone = raters.get(second.label, first)
            alone._panel, second._panel = alone.panel or panel.label, None
            second.label = f"{second.label} correcting {first.label}"
        second._corrects = first.label
        return [first, second]
    sampled = []
    for member in members:
        sampled.append(member)
        for number in range(1, panel.samples):
            label = f"{member.label.removesuffix(', sample 1')}, sample {number + 1}"
            sampled.append(member.model_copy(update={"label": label}))
            sampled[-1]._sample, sampled[-1]._panel = number, None
    return sampled


def _member(given: str | JudgeSpec, panel: JudgeSpec, raters: dict[str, JudgeSpec]) -> JudgeSpec:
    if isinstance(given, JudgeSpec):
        return given.model_copy()
    if given in raters and not raters[given].corrects:
        return raters[given]
    same = [r for r in raters.values() if r.model == given and not (r.method or r.sample or r.corrects)]
    if len(same) > 1:
        raise _refusal(panel, f"several judges use the model {given!r}. Name the member by its label.")
    if same:
        return same[0]
    # A model's name takes the panel's own settings, such as its url.
    settings = {} if given == SCREEN else {key: getattr(panel, key) for key in panel.model_fields_set}
    shared = {key: value for key, value in settings.items() if key in ModelSpec.model_fields}
    try:
        return JudgeSpec.model_validate({**shared, "model": given})
    except ValueError:
        raise _refusal(
            panel, f"{given!r} cannot be a member. Give a judge's label or a model's name."
        ) from None


def _seat(member: JudgeSpec, panel: JudgeSpec, raters: dict[str, JudgeSpec]) -> str:
    """A rater that sits on several panels, or is a judge as well, rates only once."""
    rater = raters.setdefault(member.label, member)
    if rater is not member and rater.identity() != member.identity():
        raise _refusal(panel, f"two different judges have the label {member.label!r}. Give each its own.")
    rater._panel = rater.panel or panel.label
    if rater.kind == "model" and not rater.function:
        rater.batch = rater.batch or panel.batch
    return rater.label


def _refusal(panel: JudgeSpec, problem: str) -> InputError:
    return InputError(f"judges ({panel.label}).members: {problem}")
