"""Packets: a sample of a run's conversations, as a page and a workbook for each clinician."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kbench.cases.case import ENGLISH
from kbench.cases.languages import name_of
from kbench.clinicians.form import Form, form_html, rating_form
from kbench.clinicians.outlook import outlook
from kbench.clinicians.sampling import (
    TEST,
    Design,
    Draw,
    clinician_names,
    draw_sample,
    judges,
    store_draws,
    stored_draws,
    usual_size,
)
from kbench.clinicians.timed import asked_items, by_time, draw_by_time
from kbench.clinicians.timing import ASSUMED, MINUTES_TO_START, duration, minutes_to_rate
from kbench.errors import InputError, for_caller
from kbench.files.documents import as_list, counted, validate
from kbench.files.export import write_bytes
from kbench.files.ratings import read_numbered_ratings
from kbench.files.unanswered import has_work
from kbench.hashing import content_hash, file_name
from kbench.paths import locate
from kbench.rubric.rating import PEOPLE
from kbench.store import Store
from kbench.tables import Tables

FOLDER = "clinicians"
USUAL_HOURS = 3


class _Usual(float):
    """A default for a packet of so many conversations. One sized by time chooses its own, unless it is given."""


_OVERLAP, _TEST_SHARE, _OVERSAMPLE = _Usual(1 / 3), _Usual(0.5), _Usual(1)


@dataclass(frozen=True, repr=False)
class Packets:
    """The files written, and who is given what. `sample` names the targets, so it is not for clinicians."""

    files: list[Path]
    sample: pd.DataFrame
    summary: str

    def __repr__(self) -> str:
        return self.summary


def write_packets(
    run: Tables,
    *,
    to: str | Path | None = None,
    hours: float | None = None,
    conversations: int | None = None,
    clinicians: int | Sequence[str] = 3,
    overlap: float = _OVERLAP,
    test_share: float = _TEST_SHARE,
    oversample: float = _OVERSAMPLE,
    targets: Sequence[str] | None = None,
    suites: Sequence[str] | None = None,
    items: Sequence[str] | None = None,
    rater: str | None = None,
    seed: int | None = None,
    more: bool = False,
) -> Packets:
    """Draw a sample, keep it in the run, and write an offline page and a workbook for each clinician.

    to: the folder; `clinicians/` in the run by default.
    hours: the time that each clinician has; 3 unless `conversations` is given. It goes to the critical items
        first, on as many cases as it allows. The summary says what that will and will not settle.
    conversations: about how many, in place of `hours`. Whole cases are drawn, each with every target's conversation.
    clinicians: their names, or how many there are.
    overlap: the share that everyone rates. By time, the default is a second reader for as many as time allows.
    test_share: the share of cases locked for reporting; by time, all. The others are for tuning the judge.
    oversample: how many times as likely to be drawn are the conversations that `rater` failed; by time, up to 4.
    targets, suites: draw only from these. By default, every target and the vignettes; "all" adds the probes.
    items: ask only these item ids, dimensions ("D2") or risks, or "general", "critical" or "all".
    rater: the judge that is being checked; the primary one by default.
    more: draw a further packet. Otherwise the latest is written again, or, while it has no ratings,
        replaced by one with the new settings.
    """
    if hours is not None and conversations is not None:
        raise InputError("Both --hours and --conversations set a packet's size. Give one of them.")
    names = sorted({name.strip().casefold() for part in as_list(items) for name in part.split(",")} - {""})
    shares = {"overlap": overlap, "test_share": test_share, "oversample": oversample}
    settings = {
        "conversations": conversations,
        "targets": targets,
        "suites": suites,
        "rater": rater,
        "seed": seed,
    }
    design = by_count = make_design(run, clinicians, **settings, **shares)
    last = [draw.design.rater for draw in stored_draws(run)[-1:]]
    if last and not (rater or more or {*last, design.rater} & judges(run)):
        # With no judge, the default rater changes as people rate, which makes it no other packet.
        design = by_count = design.model_copy(update={"rater": last[0]})
    if conversations is None:
        chosen = {name: value for name, value in shares.items() if not isinstance(value, _Usual | None)}
        design = by_time(by_count, USUAL_HOURS if hours is None else hours, items=names, **chosen)
    with Store(run.folder) as store:
        draws = stored_draws(run)
        # With no size given, a packet of the usual number of conversations is still the one that is meant.
        if hours is None and not more and draws and draws[-1].handed_out and draws[-1].design == by_count:
            design = by_count
        draws, note = _with_draw(run, store, _marked(run, draws), design, more=more)
        draw = draws[-1]
        wanted = asked_items(run, names, critical_only=draw.critical_only and not names)
        draw.handed_out, draw.asked = True, sorted(wanted)
        packets = [each for each in draws if each.handed_out]
        forms = [
            rating_form(run, name, assigned, wanted, packet=len(packets))
            for name, assigned in draw.assigned.items()
        ]
        files = write_forms(forms, locate(to or run.folder / FOLDER), f"packet-{len(packets)}")
        store_draws(store, draws)
        records = store.records("samples")
    run.refresh()
    given = [
        {"conversation": c, "clinician": name, **records[c]} for name, cs in draw.assigned.items() for c in cs
    ]
    sample = run.conversations[["conversation", "target", "case"]].merge(pd.DataFrame(given))
    drawn = sample.drop_duplicates("conversation")
    minutes = sample["conversation"].map(minutes_to_rate(run, wanted)).groupby(sample["clinician"]).sum()
    lines = [
        f"Packet {len(packets)}: {counted(len(drawn), 'conversation')} of {counted(drawn['case'].nunique(), 'case')}, "
        f"{(sample.groupby('conversation').size() > 1).sum()} of them rated more than once and "
        f"{(drawn['part'] == TEST).sum()} in the locked test part.{for_caller(note)}",
        listing(forms, files, (minutes + MINUTES_TO_START).to_dict()),
        *_on_languages(run, drawn["case"]),
        ASSUMED,
        for_caller(outlook(run, packets)),
        "Send each clinician their page or their workbook. Bring back what they save with `kbench import`.",
    ]
    return Packets(files, sample, "\n".join(lines))


def _on_languages(run: Tables, cases: pd.Series) -> list[str]:
    counts = Counter(
        run.case_objects[name].locale for name in cases if run.case_objects[name].locale != ENGLISH
    )
    named = ", ".join(f"{count} in {name_of(locale)}" for locale, count in counts.items())
    return [f"Some conversations are not in English ({named}). Choose clinicians who read them."] * bool(
        named
    )


def make_design(run: Tables, clinicians: int | Sequence[str], **settings: Any) -> Design:
    """A checked design for a number of conversations. Settings left as None come from the run."""
    given = {name: value for name, value in settings.items() if value is not None}
    given |= {name: as_list(given.get(name)) for name in ("targets", "suites")}
    given.setdefault("conversations", usual_size(len(given["targets"] or run.targets)))
    given |= {"clinicians": clinician_names(clinicians), "rater": run.pick_rater(given.get("rater"))}
    design = validate(Design, {"seed": abs(run.study.get("seed", 0)), **given}, "The packet's settings")
    taken = {"code", *map(str.casefold, judges(run))}
    for name in design.clinicians:
        if name.casefold() in taken:
            raise InputError(f"clinicians: {name!r} is the name of a judge. Choose another.")
    return design


def write_forms(forms: Sequence[Form], folder: Path, stem: str) -> list[Path]:
    """A page and a workbook for each form that has something to rate."""
    from kbench.clinicians.workbook import (
        form_workbook,  # or every command and notebook would wait for openpyxl
    )

    contents = {}
    for form in forms:
        if form["pages"]:
            name = f"{stem}-{_file_label(form['rater'])}"
            contents[folder / f"{name}.html"] = form_html(form | {"name": name}).encode("utf-8")
            contents[folder / f"{name}.xlsx"] = form_workbook(form)
            former = folder / f"{stem}-{file_name(form['rater'].lower())}.xlsx"
            if former not in contents and (_rated_in(former) or set()) - {
                page["code"] for page in form["pages"]
            }:
                raise InputError(
                    f"{former} has answers to a packet that this would replace. Import it, or move it."
                )
    if not contents:
        raise InputError(
            "None of the chosen items is asked of the conversations drawn. Choose others, or draw more."
        )
    for path, content in contents.items():
        if (
            path.suffix == ".xlsx"
            and path.is_file()
            and path.read_bytes() != content
            and _rated_in(path) != set()
        ):
            raise InputError(
                f"{path} has been edited, and would be overwritten. Move it, or write to another folder."
            )
    return [write_bytes(content, path) for path, content in contents.items()]


def listing(forms: Sequence[Form], files: Sequence[Path], minutes: Mapping[Any, float] | None = None) -> str:
    """A line for each clinician: how much there is to do, and where."""
    pages, lines = iter(files[::2]), []
    for form in forms:
        name = form["rater"]
        questions = sum(len(part["items"]) for page in form["pages"] for part in page["parts"])
        if not questions:
            lines.append(f"  {name}: nothing to rate")
            continue
        path, time = next(pages), f"about {duration(minutes[name])} for " if minutes else ""
        work = f"{counted(len(form['pages']), form['unit'])}, {counted(questions, 'question')}"
        lines.append(f"  {name}: {time}{work}, in {path} and .xlsx")
        former = path.stem.removesuffix(_file_label(name)) + file_name(name.lower())
        if former != path.stem and (kept := sorted(file.name for file in path.parent.glob(f"{former}.*"))):
            lines.append(f"    Theirs from before, and left untouched: {', '.join(kept)}.")
    return "\n".join(lines)


def _file_label(clinician: str) -> str:
    """`hashing.file_name`, keeping the letters of every script. The hash parts names that a disk would confuse."""
    name = clinician.lower()
    if name.isascii():
        return file_name(name)
    letters = (c if unicodedata.category(c)[0] in "LMN" else "-" for c in unicodedata.normalize("NFC", name))
    readable = re.sub("-+", "-", "".join(letters))[:40]  # at most 160 of the 255 bytes that a name may have
    return f"{readable.strip('-')}-{content_hash(name)[:6]}".lstrip("-")


def _rated_in(workbook: Path) -> set[str] | None:
    """The codes of the conversations with anything filled in, or None if the file cannot be read."""
    try:
        rows = read_numbered_ratings(workbook, unanswered=True)
        return set(rows.loc[has_work(rows), "conversation"])
    except InputError:
        return None


def _marked(run: Tables, draws: list[Draw]) -> list[Draw]:
    """The first release did not mark the workbench's sample, which is known by its draft and its lack of files."""
    folder = run.folder / FOLDER
    if len(draws) == 1 and "handed_out" not in draws[0].model_fields_set and len(draws[0].assigned) == 1:
        draft = folder / f"workbench-{file_name(draws[0].design.clinicians[0].lower())}.jsonl"
        draws[0].handed_out = not draft.exists() or any(folder.glob("packet-1-*"))
    return draws


def _with_draw(
    run: Tables, store: Store, draws: list[Draw], design: Design, *, more: bool
) -> tuple[list[Draw], str]:
    """The run's draws once this design is the latest, and what the user should know of that.

    The workbench's own sample is never replaced, and holds no conversation back from a packet.
    """
    packets, beside = [d for d in draws if d.handed_out], [d for d in draws if not d.handed_out]
    draw = draw_by_time if design.hours else draw_sample
    if not more and draws and draws[-1].design == design:
        return draws, " It was drawn before; --more draws a further one."
    if more or not packets:
        return [*draws, draw(run, design, packets, beside)], ""
    if not _has_ratings(store, packets[-1], beside):
        note = " It replaces an unrated packet that had other settings: do not send out that one's files."
        return [*draws[:-1], draw(run, design, packets[:-1], beside)], note
    before, now = packets[-1].design.model_dump(exclude={"items"}), design.model_dump()
    changed = [
        f"{name} was {'not set' if was is None else repr(was)}"
        for name, was in before.items()
        if was != now[name]
    ]
    if changed:
        raise InputError(
            f"Packet {len(packets)} already has ratings, so its settings are fixed ({', '.join(changed)}). "
            "Give the same settings to write it again, or add --more to draw a further packet."
        )
    return (
        draws,
        " It has ratings, so these items are asked of the same conversations, whatever time they take.",
    )


def _has_ratings(store: Store, packet: Draw, beside: Sequence[Draw]) -> bool:
    """A rating in the workbench's sample counts only if the packet asked that person for it."""
    apart = packet.drawn.keys() - {name for draw in beside for name in draw.drawn}
    assigned = {name.casefold(): conversations for name, conversations in packet.assigned.items()}
    return any(
        store.rated_by(name) & {*apart, *assigned.get(name.casefold(), ())}
        for name, record in store.records("raters").items()
        if record["kind"] in PEOPLE
    )
