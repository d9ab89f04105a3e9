"""The entry point of ``python -m ensemblekit``."""

from ensemblekit._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
