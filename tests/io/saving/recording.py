"""The script that the code of format 1 runs: it writes each named scenario's file and answers, then prints the name."""

import json
import sys
from pathlib import Path

import joblib

import ensemblekit as ek

from .scenarios import SCENARIOS


def opened(scenario, path):
    if scenario.writer == "ek":
        return ek.load(path, trusted=True)
    return joblib.load(path)


def record(scenario, folder):
    path = folder / f"{scenario.name}.saved"
    scenario.save(scenario.build(), path)
    answers = scenario.answers(opened(scenario, path))
    (folder / f"{scenario.name}.json").write_text(json.dumps(answers))


def main(code, folder, names):
    assert Path(ek.__file__).resolve() == (code / "ensemblekit" / "__init__.py").resolve(), ek.__file__
    known = [(registry, set(registry)) for registry in (ek.combiners, ek.samplers)]
    for scenario in map(SCENARIOS.get, names):
        try:
            record(scenario, folder)
        except Exception as error:
            error.add_note(f"In the scenario {scenario.name}.")
            raise
        print(scenario.name, flush=True)
        for registry, built_in in known:  # or a later file would carry this one's plugins
            for name in set(registry) - built_in:
                registry.remove(name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
