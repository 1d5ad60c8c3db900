"""Maps the top-level folders into the one package ``oarlock``.

Installed under their bare names, ``models`` and ``agents`` would be shadowed by any user's
``models.py``. Everything else about the package is in ``pyproject.toml``.
"""

from setuptools import find_packages, setup

FOLDERS = {
    "oarlock": "runtime",
    "oarlock.agents": "agents",
    "oarlock.algorithms": "algorithms",
    "oarlock.configs": "configs",
    "oarlock.models": "models",
}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder)),
    ],
    package_data={"oarlock": ["py.typed"], "oarlock.configs": ["*.yaml"]},
)
