"""What the sweep times: each file lists `SUBJECTS`."""

import pkgutil
from importlib import import_module

NAMES = [file.name for file in pkgutil.iter_modules(__path__)]


def subjects_of(family):
    return import_module(f"{__name__}.{family}").SUBJECTS
