"""Times every public estimator and function beside its counterpart, to find where fastml loses.

    python -m asv_bench.sweep                         all of it: `make sweep`
    python -m asv_bench.sweep --family trees          one file of families/
    python -m asv_bench.sweep 'SVC$' --shape '^300x.*sparse' --method predict
    python -m asv_bench.sweep --family trees --tiny   only check that each call runs

Each file of families/ lists `SUBJECTS` (subject.py), which are timed (timing.py) on synthetic
tables (tables.py) that no kernel was tuned to.
"""
