"""Seeds for the property tests. For a long run: PREFLIGHT_SEED=1000 PREFLIGHT_CASES=20000 pytest tests/properties"""

import os
import random
import tempfile
import traceback
from pathlib import Path

SEED = int(os.environ.get("PREFLIGHT_SEED", "0"))
CASES = int(os.environ.get("PREFLIGHT_CASES", "100"))  # of each property


def holds(check):
    """Calls `check` with each seed's generator, in an empty folder, and fails with one case of each kind of failure."""
    top, failures = Path.cwd(), {}
    for seed in range(SEED, SEED + CASES):
        with tempfile.TemporaryDirectory(dir=top) as folder:
            os.chdir(folder)
            try:
                check(random.Random(seed))
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                kind = f"{place.filename}:{place.lineno}: {type(error).__name__}: {str(error)[:60]}"
                failures.setdefault(kind, f"PREFLIGHT_SEED={seed} PREFLIGHT_CASES=1\n{traceback.format_exc(-3)}")
            finally:
                os.chdir(top)
    assert not failures, "\n".join(failures.values())
