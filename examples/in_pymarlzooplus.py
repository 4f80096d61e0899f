"""UNSR in pymarlzooplus, on simple_spread: `python in_pymarlzooplus.py t_max=100000`."""

import sys

from pymarlzooplus import pymarlzooplus

import unsr_plugin

if __name__ == "__main__":  # its workers import this file again
    unsr_plugin.register()
    config, env_config = map(unsr_plugin.config_path, ["unsr", "simple_spread"])
    names = [f"--config={config}", f"--env-config={env_config}"]
    pymarlzooplus([__file__, *names, "with", "name=unsr", *sys.argv[1:]])
