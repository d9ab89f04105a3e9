"""Named things to save, and what each must answer once it is opened.

The code of format 1 runs these modules too, so they may use only the public API that it shares with today's.

    scenario = SCENARIOS["auto-f1"]
    item = scenario.build()
    scenario.save(item, path)
    assert_same(scenario.answers(ek.load(path, trusted=True)), scenario.answers(item))
"""

import math
import re

from . import scenario_combiners, scenario_members, scenario_old_defaults, scenario_plugins, scenario_pools

SCENARIOS = {}
for theme in (scenario_combiners, scenario_members, scenario_pools, scenario_plugins, scenario_old_defaults):
    for scenario in theme.scenarios():
        assert scenario.name not in SCENARIOS, scenario.name
        SCENARIOS[scenario.name] = scenario

PRIVATE_MODULE = re.compile(rb"ensemblekit\.(?!plot\b|datasets\b)\w+|ensemblekit\.\w+\._")


def assert_same(found, expected, place="answers"):
    """Two sets of answers are equal but for rounding. A failure names the first place where they differ."""
    if isinstance(found, dict) and isinstance(expected, dict):
        assert list(found) == list(expected), f"{place} has {list(found)}, not {list(expected)}"
        for key in expected:
            assert_same(found[key], expected[key], f"{place}[{key!r}]")
    elif isinstance(found, list) and isinstance(expected, list):
        assert len(found) == len(expected), f"{place} has {len(found)} items, not {len(expected)}"
        for position, item in enumerate(expected):
            assert_same(found[position], item, f"{place}[{position}]")
    else:
        assert _equal(found, expected), f"{place} is {found!r}, not {expected!r}"


def _equal(found, expected):
    if type(found) is not type(expected):
        return False
    if not isinstance(expected, float):
        return found == expected
    if math.isnan(expected):
        return math.isnan(found)
    return math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-12)
