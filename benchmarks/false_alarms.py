"""The false alarms in docs/measurements.md: `python benchmarks/false_alarms.py [PAIRS]`. A pair is one build twice."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from synthetic import make_run

import kbench

AT_ONCE = 10  # pairs in one stored run


def main(pairs: int = 200) -> None:
    rows = []
    for seed in range(pairs // AT_ONCE):
        with tempfile.TemporaryDirectory() as folder:
            cases = {"vignettes": 48, "probes": "all", "probe_sample": 44}
            run = make_run(folder, targets=2 * AT_ONCE, cases=cases, quality=[0.85] * 2 * AT_ONCE, seed=seed)
            labels = list(run.targets["target"])
            for pair in zip(labels[::2], labels[1::2], strict=True):
                # The two are alike, so one's "better" is a "worse" with the runs the other way round.
                table = pd.concat(
                    kbench.compare(run, run, pairs=dict([pair]), by=by) for by in ("measure", "item")
                )
                kind = table["measure"].str.extract("^(items|probes|safety|cvar95)")[0].fillna("other scores")
                rows += [
                    (table["verdict"] == way).groupby(kind.to_numpy()).any() for way in ("worse", "better")
                ]
    alarms = pd.DataFrame(rows)
    print(alarms.assign(any=alarms.any(axis=1)).mean().map("{:.1%}".format).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
