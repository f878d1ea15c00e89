"""Measures the core benchmarks beside every installed peer, and rewrites the performance page.

Run it with `make performance`, on a quiet machine.
"""

import json
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from matplotlib.figure import Figure

from fastml._runtime import cpu

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"
CHART = PAGE.with_suffix(".svg")
BENCHMARKS = [
    f"{module}.{name}"
    for module, names in {
        "neighbors": "TreeBuild TreeQuery ClassifyTable ClassifyImages ClassifyOneRow",
        "trees": "TreeFit ForestFit ForestRegressorFit ForestPredict",
        "svm": "SVCFit SVCFitImages SVRFit SVCPredict",
        "kmeans": "LloydNarrow LloydTable LloydImages DefaultFit",
        "graph": "BisectGrid ClusterNeighbours",
    }.items()
    for name in names.split()
]
LARGEST = "('large'|1000000)"
PEERS = [
    "scikit-learn",
    "scikit-learn-intelex",
    "pykdtree",
    "scipy",
    "pyamg",
]
QUALITY_SLACK = 0.01  # how far below fastml's score a peer may be, as a share of it


class Row(NamedTuple):
    title: str
    seconds: dict[str, float]  # of fastml, and of the peers whose answer is as good

    @property
    def best_peer(self):
        return min(self.seconds.keys() - {"fastml"}, key=self.seconds.get)

    @property
    def lead(self):
        return self.seconds[self.best_peer] / self.seconds["fastml"]


def measure():
    """Run asv, and return its record of the run."""
    names = "|".join(map(re.escape, BENCHMARKS))
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    pattern = rf"^({names})\.(time_call|track_score)\({LARGEST},"
    command = ["run", "--python=same", f"--set-commit-hash={commit}", "--bench", pattern]
    subprocess.run([sys.executable, "-m", "asv", *command], cwd=HERE, check=True)
    records = HERE.glob(f".asv/results/*/{commit[:8]}-existing*.json")
    return json.loads(max(records, key=lambda path: path.stat().st_mtime).read_text())


def large_results(record, name):
    """Return each library's figure for one of asv's benchmarks."""
    columns = dict(zip(record["result_columns"], record["results"][name], strict=False))
    figures = zip(product(*columns["params"]), columns["result"], strict=True)
    return {
        library.strip("'"): figure
        for (size, library), figure in figures
        if re.fullmatch(LARGEST, size) and figure is not None and figure == figure  # NaN: skipped
    }


def row_for(record, benchmark):
    module, name = benchmark.split(".")
    kind = getattr(import_module(f"asv_bench.benchmarks.{module}"), name)
    seconds = large_results(record, f"{benchmark}.time_call")
    scores = large_results(record, f"{benchmark}.track_score")
    least = scores["fastml"] - QUALITY_SLACK * abs(scores["fastml"])
    good = {key: time for key, time in seconds.items() if key == "sklearn" or scores[key] >= least}
    return Row(kind.__doc__.splitlines()[0].rstrip("."), good)


def milliseconds(seconds):
    return "" if seconds is None else f"{1e3 * seconds:,.{0 if seconds >= 0.01 else 1}f}"


def installed(package):
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return None


def table(record, rows):
    machine = record["params"]
    peers = ", ".join(filter(None, map(installed, PEERS)))
    lines = [
        f"Measured on {machine['num_cpu']} cores of {machine['cpu']} ({cpu.NAME}), "
        f"against {peers}.",
        "",
        "| Job | fastml (ms) | scikit-learn (ms) | Fastest peer | Its time (ms) | Lead |",
        "|---|--:|--:|---|--:|--:|",
    ]
    for row in rows:
        ours, usual, best = (row.seconds.get(key) for key in ("fastml", "sklearn", row.best_peer))
        cells = [milliseconds(ours), milliseconds(usual), row.best_peer, milliseconds(best)]
        lines.append(f"| {row.title} | {' | '.join(cells)} | {row.lead:.1f}x |")
    mean = geometric_mean(row.lead for row in rows)
    return "\n".join([*lines, "", f"The geometric mean of the leads is {mean:.1f}x."])


def draw(rows):
    figure = Figure(figsize=(10, 0.8 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    leads = [row.lead for row in rows]
    bars = axes.barh([row.title for row in rows], [lead - 1 for lead in leads], left=1)
    axes.bar_label(bars, [f"{row.lead:.1f}x {row.best_peer}" for row in rows], padding=3, size=8)
    axes.set(xscale="log", xlim=(min(0.9, *leads), 3 * max(leads)), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("The fastest peer's time over fastml's")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(CHART, metadata={"Date": None})


def main():
    record = measure()
    rows = [row_for(record, benchmark) for benchmark in BENCHMARKS]
    before, _, after = PAGE.read_text().split("<!-- measured -->")
    PAGE.write_text(f"{before}<!-- measured -->\n{table(record, rows)}\n<!-- measured -->{after}")
    draw(rows)


if __name__ == "__main__":
    main()
