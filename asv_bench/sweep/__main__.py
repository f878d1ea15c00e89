"""The sweep's command line and report."""

import argparse
import json
import re
import sys
import traceback
import warnings
from contextlib import closing, suppress
from pathlib import Path

from asv_bench import sweep
from asv_bench.sweep.families import NAMES, subjects_of
from asv_bench.sweep.timing import EXCESS, Peers, measure

RECORD = Path(__file__).parents[1] / ".asv/sweep.jsonl"


def run_once(subject):
    """Make each call of both sides on the first small table."""
    table = subject.table(next(subject.shapes()))
    calls = list(subject.ours(table).values())
    with suppress(NotImplementedError):
        calls += subject.peer(table).values() if subject.peer else []
    return [call() for call in calls]


def line(timing):
    lead = f"{'>' * timing.is_stopped}{timing.lead:.2f}x" if timing.lead else "no peer"
    growth = f"  grows {timing.growth:.0f}x ({timing.needed_growth:.0f}x)" if timing.growth else ""
    job = f"{timing.subject} {timing.method}, {timing.shape}"
    return f"{lead:>9} {1e3 * timing.seconds:10.3f} ms  {job}{growth}"


def report(timings, n_worst):
    """Print the worst leads, and the growths that the algorithm does not explain."""
    paired = sorted((timing for timing in timings if timing.lead), key=lambda timing: timing.lead)
    n_slower = sum(timing.lead < 1 for timing in paired)
    steep = [t for t in timings if t.growth and t.growth > EXCESS * t.needed_growth]
    print(f"\n{len(timings)} timings, {len(paired)} beside a peer, {n_slower} slower. The worst:")
    print(*map(line, paired[:n_worst]), sep="\n")
    print(f"\n{len(steep)} grow over {EXCESS} times as fast as the algorithm needs:")
    print(*map(line, steep), sep="\n")


def parse_options():
    parser = argparse.ArgumentParser(
        "python -m asv_bench.sweep",
        description=sweep.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("subject", nargs="?", default="", help="a regular expression")
    parser.add_argument("--family", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--shape", default="", help="a regular expression")
    parser.add_argument("--method", default="", help="a regular expression")
    parser.add_argument("--worst", type=int, default=20, help="how many leads to report")
    parser.add_argument("--record", type=Path, default=RECORD, help="gets every timing")
    parser.add_argument("--tiny", action="store_true", help="make each call once, untimed")
    return parser.parse_args()


def main():
    options = parse_options()
    warnings.simplefilter("ignore")
    subjects = [
        (family, number, subject)
        for family in options.family
        for number, subject in enumerate(subjects_of(family))
        if re.search(options.subject, str(subject))
    ]
    if options.tiny:
        for *_, subject in subjects:
            print(subject, len(run_once(subject)), "calls")
        return 0

    timings, n_errors = [], 0
    options.record.parent.mkdir(exist_ok=True)
    with options.record.open("w", buffering=1) as record, closing(Peers(options.family)) as peers:
        for family, number, subject in subjects:
            print(subject, file=sys.stderr)
            for shape in subject.shapes():
                if not re.search(options.shape, str(shape)):
                    continue
                try:
                    is_wanted = re.compile(options.method).search
                    for timing in measure(peers, family, number, shape, is_wanted):
                        timings.append(timing)
                        print(json.dumps(timing._asdict()), file=record)
                except Exception as error:  # the rest of a long run is still worth having
                    n_errors += 1
                    print("FAILED", subject, shape, *traceback.format_exception_only(error))
    report(timings, options.worst)
    return int(n_errors > 0)


if __name__ == "__main__":
    sys.exit(main())
