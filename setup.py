"""Lists the packages of ``oarlock``, and its dependencies. All else is in ``pyproject.toml``.

Four top-level folders are subpackages: under their bare names, ``models`` and ``agents`` would be
shadowed by any user's ``models.py``. ``oarlock/`` has a link to each, but a clone on Windows may
have no links, so they are mapped here too.
"""

import os
import site
from importlib import metadata

from setuptools import Command, Distribution, find_packages, setup

FOLDERS = {
    "oarlock": "oarlock",
    "oarlock.agents": "agents",
    "oarlock.algorithms": "algorithms",
    "oarlock.configs": "configs",
    "oarlock.models": "models",
}

# Each lower bound has been installed and run (docs/install.md). Paddle and numba have upper bounds
# because we call their private functions. parl is absent: its pins cannot be resolved beside any
# Paddle (docs/parl.md).
PADDLE = {"cpu": "paddlepaddle>=3.0,<3.4", "gpu": "paddlepaddle-gpu>=2.6.2,<3.4"}
DEPENDENCIES = [
    "ale-py>=0.12",
    "cloudpickle>=2.1",
    "choix>=0.3.6",
    "filelock>=3.14",
    "gymnasium>=1.1",
    "lbforaging>=2.0",
    "matplotlib>=3.8",
    "mpe2>=1.2",
    "numba>=0.61,<0.69",
    "numpy>=1.26",
    "pettingzoo>=1.25",
    "pillow>=10.4",
    "platformdirs>=3",
    "psutil>=5.9.4",
    "pydantic>=2.7",
    "rich>=13",
    "ruamel.yaml>=0.18",
    "rware>=2.0",
    "safetensors>=0.4",
    "scipy>=1.12",
    "setuptools",  # Paddle imports it without declaring it
    "tensorboardX>=2.6",
    "threadpoolctl>=3.5",
    "typer>=0.16",
]


def paddle_build() -> str:
    """Both builds write the folder ``paddle``, so depending on one would overwrite the other."""
    # pip hides the environment's packages from a build, so they are looked for by path.
    folders = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
    has_gpu = any(metadata.distributions(name="paddlepaddle-gpu", path=folders))
    build = os.environ.get("OARLOCK_PADDLE") or ("gpu" if has_gpu else "cpu")
    if build not in PADDLE:
        raise SystemExit(f"OARLOCK_PADDLE must be cpu or gpu, not {build!r}.")
    return build


class InstallPth(Command):
    """Puts the data files beside the packages, the only place where Python reads a .pth."""

    def initialize_options(self) -> None:
        self.install_dir = None

    def finalize_options(self) -> None:
        self.set_undefined_options("install", ("install_lib", "install_dir"))

    def get_inputs(self) -> list[str]:
        return self.distribution.data_files

    def run(self) -> None:
        self.mkpath(self.install_dir)
        for file in self.get_inputs():
            self.copy_file(file, self.install_dir)


class WithData(Distribution):
    has_data = Distribution.has_data_files  # the name that an editable install asks by


setup(
    distclass=WithData,
    data_files=["oarlock/bridge/oarlock_parl.pth"],
    cmdclass={"install_data": InstallPth},
    install_requires=[*DEPENDENCIES, PADDLE[paddle_build()]],
    package_dir=FOLDERS,
    packages=sorted(
        {f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder)}
        | FOLDERS.keys()
    ),
    package_data={"oarlock": ["py.typed"], "oarlock.configs": ["*.yaml", "*.toml"]},
)
