"""With this folder on PYTHONPATH, every Python process plays the stand-in for StarCraft II."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "game_standin.py"))["activate"]()
