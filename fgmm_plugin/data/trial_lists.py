"""Trial lists and score files."""

from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..errors import InputError
from .tables import Table, read_table
from .trials import Trials


def read_trials(path: Path) -> Trials:
    """A trial list."""
    return trials_of(read_table(path))


def trials_of(table: Table) -> Trials:
    """A list names no speakers. What target trials link is one speaker."""
    is_target, names = table.is_target, table.model_names + table.test_names
    assert is_target is not None
    if is_target.all() or not is_target.any():
        raise InputError(f"{table.path}: the trials are all of one class; metrics need both")
    count = len(table.model_names)
    ends = table.models[is_target], count + table.tests[is_target]
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(names), len(names)))
    speakers = connected_components(links, directed=False)[1]
    first = np.unique(speakers, return_index=True)[1]
    named = [names[i] for i in first]
    sides = table.model_names, table.test_names, table.models, table.tests
    return Trials(*sides, is_target, named, speakers[:count], speakers[count:], table.path, table.lines)
