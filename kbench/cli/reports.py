"""The commands that read stored runs."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import kbench
from kbench.cli.common import Jobs, Json, JUnit, Rater, RunFolder, Scheduler, Status
from kbench.cli.outcome import concluding, show
from kbench.errors import InputError


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...")],
    rater: Rater = None,
    each: Annotated[
        list[str] | None, Option(metavar="target|judge", help="One report for each of these.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Annotated[bool, Option("--force", help="Also remake what is up to date.")] = False,
    trust: Annotated[
        bool, Option("--trust", help="Run the notebooks that the run lists, now and until they change.")
    ] = False,
) -> None:
    """Run the notebook chain again, for one run or a batch."""
    pages = kbench.make_reports(
        runs, rater=rater, each=each or (), jobs=jobs, scheduler=scheduler, force=force, trust=trust
    )
    raise typer.Exit(report_pages(pages))


def compare(
    before: Path,
    after: Path,
    rater: Rater = None,
    gate: Annotated[
        bool, Option("--gate", help="Exit with status 3 on a verdict of worse or a new critical failure.")
    ] = False,
    pair: Annotated[
        list[str] | None, Option(metavar="BEFORE=AFTER", help="Compare only these two labels; repeatable.")
    ] = None,
    page: Annotated[
        Path | None,
        Option(
            metavar="FILE", resolve_path=True, help="The page to write; AFTER/comparison.html by default."
        ),
    ] = None,
    json: Json = None,
    junit: JUnit = None,
) -> None:
    """Compare two runs, paired by case, and show what newly fails."""
    from kbench.analysis.release import review
    from kbench.prose.release import conclusion
    from kbench.report.checks import comparison_checks
    from kbench.report.comparison import write_comparison

    with concluding("compare", json, junit) as outcome:
        runs = kbench.load(before), kbench.load(after)
        found = review(*runs, rater, pairs=dict(_pair(text, runs[0]) for text in pair or ()))
        try:
            page = write_comparison(found, page)
        except (InputError, OSError) as error:
            if page:
                raise
            print(f"No page was written. {error} Name a place with --page.", file=sys.stderr)
        scores = found.changes[found.changes["item"].isna()]
        _print_table(scores.drop(columns=["unpaired", "item"]))
        outcome.checks = comparison_checks(found, page)
        print()
        for check in outcome.checks:
            if check.result == "fail" and (check.details or check.name.startswith("items.")):
                show(check, f"{check.target}, {check.name}")
        said = conclusion(found)
        print(*said, *[f"Side by side: {page}"] * bool(page), sep="\n")
        outcome.facts = {
            "before": runs[0].folder,
            "after": runs[1].folder,
            "page": page,
            "conclusion": said,
            "caveats": found.caveats,
        }
        outcome.facts |= {"changes": found.changes, "cases": found.cases, "probes": found.probes}
        if gate and found.gaps and not found.failed:
            raise InputError(" ".join(found.gaps))
        outcome.problems = found.gaps
        outcome.status = Status.THRESHOLD if gate and found.failed else Status.COMPLETE


def _pair(text: str, before: Any) -> tuple[str, str]:
    """A label may hold `=` itself, and one label alone stands for both."""
    known = (name for name in before.targets["target"] if f"{text}=".startswith(f"{name}="))
    old = max(known, key=len, default=text.partition("=")[0])
    return old, text[len(old) + 1 :] or old


def trend(runs: Annotated[list[Path], Argument(metavar="RUN...")], rater: Rater = None) -> None:
    """Follow each target over several runs, the earliest first."""
    table = kbench.trend([kbench.load(folder) for folder in runs], rater)
    if table.empty:
        raise InputError("None of these runs has a score on vignettes or probes, so there is no trend.")
    _print_table(table.sort_values(["target", "measure"], kind="stable").drop(columns=["run", "started"]))


def _print_table(table: Any) -> None:
    shown = table.drop(columns="note").loc[:, lambda rest: (rest != "").any()]
    print(shown.to_string(index=False, na_rep="-", float_format="{:.3f}".format))
    for target, note in table.loc[table["note"] != "", ["target", "note"]].drop_duplicates().to_numpy():
        print(f"{target}: {note}")


def export(
    folder: RunFolder,
    to: Annotated[Path, Option(metavar="DIR", resolve_path=True, help="The folder to write.")],
    file_format: Annotated[Literal["csv", "jsonl", "parquet", "xlsx"], Option("--format")] = "csv",
    public: Annotated[bool, Option("--public", help="The anonymised page and site_data.json.")] = False,
    recordings: Annotated[
        bool,
        Option(
            "--recordings",
            help="Files to use as a study's `transcripts` and `ratings`.",
        ),
    ] = False,
    rater: Rater = None,
) -> None:
    """Write a run's tables, or its anonymised bundle."""
    from kbench.report import export as exports

    if public and recordings:
        raise InputError("--public never holds transcripts. Leave out --recordings.")
    stored = kbench.load(folder)
    if public:
        written = exports.write_public(stored, to, rater=rater)
    elif recordings:
        written = exports.write_recordings(stored, to)
    else:
        written = exports.write_tables(stored, to, file_format=file_format, rater=rater)
    print(*written, sep="\n")


def report_pages(pages: Any) -> Status:
    for folder, own in pages.groupby("report", sort=False):
        if own["status"].iloc[-1] != "failed":
            unchanged = bool(own["status"].isin(["up to date", "skipped"]).all())
            print(f"Report: {folder / 'index.html'}{' (up to date)' * unchanged}")
    return Status.INCOMPLETE if (pages["status"] == "failed").any() else Status.COMPLETE
