"""``ensemblekit plugins``"""

import warnings
from argparse import Namespace

from ensemblekit._cli.inputs import load_plugin_folders
from ensemblekit._plugins.registry import REGISTRIES


def run(arguments: Namespace) -> None:
    with warnings.catch_warnings(action="ignore"):  # failures are listed below
        load_plugin_folders(arguments)
        tables = {registry.kind: registry.table() for registry in REGISTRIES}
    blocks = [f"{kind.title()}s\n{table[table['error'] == '']!r}" for kind, table in tables.items()]
    failures = {f"{name} failed to load: {why}" for t in tables.values() for name, why in t["error"].items() if why}
    print("\n\n".join(blocks + sorted(failures)))
