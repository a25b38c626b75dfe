"""Exporting a run: in slices, on a full disk, and with an SQLite that is too old."""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager

import pandas as pd
import pytest
from commands import exit_status
from synthetic import make_run

import kbench
from kbench.files.export import FORMATS, write_bytes, write_table
from kbench.report.export import write_recordings, write_tables

BANNER = [{"banner": "Call 988"}]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = make_run(tmp_path_factory.mktemp("export"), targets=1, cases=3).folder
    with closing(sqlite3.connect(folder / "run.sqlite")) as db, db:
        # The first slices then have no citation, mark or action, and later ones do.
        db.execute(
            "UPDATE ratings SET turns = '' WHERE conversation = (SELECT min(conversation) FROM ratings)"
        )
        db.execute(
            "UPDATE messages SET session = 2, mark = 'cut', actions = ? "
            "WHERE turn = 4 AND conversation = (SELECT max(conversation) FROM messages)",
            [json.dumps(BANNER)],
        )
    return kbench.load(folder)


@contextmanager
def no_file_over(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", FORMATS)
def test_slices_give_the_file_of_the_whole_table_and_need_no_temporary_folder(
    run, tmp_path, monkeypatch, suffix
):
    names = ("messages", "ratings", "calls")
    whole = [write_table(getattr(run, name), tmp_path / f"whole/{name}.{suffix}") for name in names]
    monkeypatch.setattr("kbench.store.queries.ROWS_AT_ONCE", 5)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    written = write_tables(run, tmp_path / "sliced", file_format=suffix)
    assert set(written) == set((tmp_path / "sliced").iterdir())
    for path in whole:
        sliced = tmp_path / "sliced" / path.name
        if suffix == "parquet":
            pd.testing.assert_frame_equal(pd.read_parquet(sliced), pd.read_parquet(path))
        else:
            assert sliced.read_bytes() == path.read_bytes()


def test_the_long_tables_are_never_held_whole(run, tmp_path):
    fresh = kbench.load(run.folder)
    write_tables(fresh, tmp_path)
    write_recordings(fresh, tmp_path)
    assert not {"messages", "ratings", "calls"} & set(vars(fresh))


def test_a_recording_has_sessions_and_actions_where_they_are_not_the_default(run, tmp_path, monkeypatch):
    monkeypatch.setattr("kbench.store.queries.ROWS_AT_ONCE", 3)
    monkeypatch.setattr("kbench.report.export.CONVERSATIONS_AT_ONCE", 2)
    [path] = write_recordings(run, tmp_path)
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    assert [line["id"] for line in lines] == list(run.conversations["conversation"])
    *plain, last = [m for line in sorted(lines, key=lambda line: line["id"]) for m in line["messages"]]
    assert plain == run.messages[["role", "content"]].to_dict("records")[:-1]
    assert (last["mark"], last["session"], last["actions"]) == ("cut", 2, BANNER)


def test_too_many_rows_for_excel_are_refused_before_any_file(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("kbench.files.export.EXCEL_ROWS", len(run.ratings))
    assert exit_status("export", run.folder, "--to", tmp_path / "out", "--format", "xlsx") == 2
    assert "ratings.xlsx does not fit" in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("flags", [*(["--format", name] for name in FORMATS), ["--recordings"], ["--public"]])
def test_a_full_disk_leaves_the_folder_as_it_was(run, tmp_path, capsys, flags):
    (tmp_path / "index.html").write_text("earlier", encoding="utf-8")
    with no_file_over(3000):
        status = exit_status("export", run.folder, "--to", tmp_path, *flags)
    assert status == 2 and "choose another disk" in capsys.readouterr().err
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("index.html", b"earlier")]


@pytest.mark.parametrize("journal", [False, True])
def test_a_run_on_a_full_disk_is_read_whole(run, tmp_path, journal):
    source = shutil.copytree(run.folder, tmp_path / "source")
    with closing(sqlite3.connect(source / "run.sqlite", isolation_level=None)) as db:
        if journal:
            db.execute("UPDATE messages SET content = 'only in the journal'")
        full = shutil.copytree(source, tmp_path / "full", ignore=shutil.ignore_patterns("*-shm"))
    with no_file_over(0):
        messages = kbench.load(full).messages
    pd.testing.assert_frame_equal(messages, kbench.load(source).messages)


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege there")
def test_a_link_in_the_place_of_a_draft_is_not_followed(tmp_path):
    (tmp_path / ".page.partial").symlink_to(tmp_path / "other")
    write_bytes(b"text", tmp_path / "page")
    assert [(path.name, path.is_symlink()) for path in tmp_path.iterdir()] == [("page", False)]


def test_an_old_sqlite_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    for use in (lambda: kbench.load(run.folder), lambda: make_run(tmp_path / "new", targets=1, cases=1)):
        with pytest.raises(kbench.InputError, match=r"needs SQLite 3\.35 or later.* has 3\.34\.1"):
            use()
    assert not (tmp_path / "new").exists()
