"""`make bench`: times everything that a user calls, and prints Markdown tables.

    python -m benchmarks [SECTION...]

PYMARL2_PATH and PYMARL3_PATH name checkouts of the peers; without them, their columns are left out.
Run it on an idle machine, and compare figures from one run only.
"""

from __future__ import annotations

import sys

import torch

from benchmarks import commands, counts, updates

SECTIONS = {
    "peers": updates.peers,
    "family": updates.family,
    "growth": updates.growth,
    "arithmetic": counts.arithmetic,
    "launches": counts.launches,
    "gpu": updates.gpu,
    "envs": commands.envs,
    "runs": commands.runs,
    "commands": commands.commands,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        if name not in SECTIONS:
            sys.exit(f"Unknown section {name!r}. Choose from: {', '.join(SECTIONS)}.")
        if name != "gpu" or torch.cuda.is_available():
            print(f"\n## {name}\n", flush=True)
            SECTIONS[name]()
