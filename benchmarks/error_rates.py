"""The error rates in docs/measurements.md: `python benchmarks/error_rates.py [RUNS]`. Takes a few minutes."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import ranking_simulations as simulate


def main(runs: int = 1000) -> None:
    def show(what: str, *shares: float) -> None:
        print(f"{what}: {', '.join(f'{share:.1%}' for share in shares)}", flush=True)

    sizes = (50, 200, 1000)
    for kind in simulate.LOSSES:
        show(f"CVaR95 covers, {kind}, n = {sizes}", *(simulate.cvar_covers(kind, n, runs) for n in sizes))
        show(
            "  width against plain Dirichlet",
            *(simulate.cvar_width_ratio(kind, n, runs // 25) for n in sizes),
        )
    show("CVaR95 covers, 50 cases × 5 repeats", simulate.cvar_covers("2% severe", 50, runs, repeats=5))
    show("CVaR95 difference covers, n = 200", simulate.cvar_difference_covers(200, runs))
    show("Worst of 2 covers, and its width, n = 50", *simulate.worst_of_covers(50, runs))
    show("Failure rate covers, n = 50", simulate.rate_covers(50, runs))
    for n in (12, 48, 200):
        show(
            f"Mean, difference and difference from the average cover, n = {n}", *simulate.means_cover(n, runs)
        )
    for targets, n in ((2, 200), (7, 12), (7, 48), (125, 200)):
        show(
            f"Identical targets separate, {targets} × {n}",
            simulate.identical_targets_separate(targets, n, runs),
        )
    show("  7 × 48, a fifth missing", simulate.identical_targets_separate(7, 48, runs, missing=0.2))
    show("  7 × 48, no shared case", simulate.identical_targets_separate(7, 48, runs, shared=False))
    show("  2 × 60 in 12 clusters", simulate.clustered_targets_separate(runs))
    show("Targets 2.2 points apart: first, and clear", *simulate.different_targets_separate(runs))
    for n, rate in ((48, 0.03), (48, 0.01), (200, 0.01)):
        found = simulate.collapsing_target_leads(n, rate, runs)
        show(f"A worse target that collapses in {rate:.0%} of {n} cases: first, and clear", *found)
    bias, covers = simulate.lossy_target_is_level(runs)
    show(f"Without its hardest quarter, a target is {bias:+.2f} from the average, and that covers", covers)
    show("A false gap", simulate.gap_reported(runs))
    show("  severity confounded", simulate.gap_reported(runs, confounded=True))
    show("  uneven groups", simulate.gap_reported(runs, shares=(0.07, 0.08, 0.15, 0.7)))
    for targets, groups in ((1, 2), (3, 2), (1, 4), (3, 4)):
        found = simulate.gap_reported(runs, gap=5, targets=targets, shares=[1 / groups] * groups)
        show(f"A 5-point gap is found, {targets} targets × {groups} groups", found)
    show("A gap's interval covers", simulate.gap_covers(runs))
    show("The comorbidity slope covers, n = 48", simulate.slope_covers(48, runs))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
