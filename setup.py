"""Ships the top-level `configs/` and `registry_patches/` inside the package."""

from setuptools import find_packages, setup

DATA = {"unsr_plugin.configs": "configs", "unsr_plugin.registry_patches": "registry_patches"}

setup(
    packages=[*find_packages(include=["unsr_plugin*"]), *DATA],
    package_dir={"unsr_plugin": "unsr_plugin", **DATA},
    package_data={"": ["*.yaml", "*/*.yaml", "*.html", "py.typed"]},
    include_package_data=False,
)
