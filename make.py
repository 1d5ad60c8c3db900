"""Installs Oarlock into .venv, and runs its demo or its checks. It needs only Python.

python make.py setup | demo | test | test-all | lint | types | docs [--gpu 1]
"""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VENV = Path(".venv")
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PIP = ("python", "-m", "pip", "--disable-pip-version-check", "--quiet")
INSTALLED_FROM = ("requirements.txt", "requirements-gpu.txt", "pyproject.toml", "setup.py")


def run(program: str, *arguments: object, **options: object) -> None:
    subprocess.run([BIN / program, *map(str, arguments)], check=True, **options)


def setup(gpu: bool) -> None:
    ready = VENV / (".ready-gpu" if gpu else ".ready-cpu")
    changed = max(Path(name).stat().st_mtime for name in INSTALLED_FROM)
    if ready.exists() and ready.stat().st_mtime >= changed:
        return
    if not shutil.which("python", path=BIN):
        if not (3, 11) <= sys.version_info[:2] <= (3, 13):
            sys.exit("Oarlock needs Python 3.11 to 3.13. Name one: python3.12 make.py setup")
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    print("Installing into .venv (a minute or two, once)", flush=True)
    for stamp in VENV.glob(".ready-*"):
        stamp.unlink()
    pins = Path("requirements.txt").read_text().splitlines()
    if gpu:
        pins = [pin for pin in pins if not pin.startswith("paddlepaddle==")]
        pins += Path("requirements-gpu.txt").read_text().splitlines()
    (VENV / "requirements.txt").write_text("\n".join(pins))
    # Paddle's two builds share a folder, so the other one is removed first.
    run(*PIP, "uninstall", "--yes", "--quiet", "paddlepaddle" if gpu else "paddlepaddle-gpu")
    # --no-deps: parl's own pins cannot be resolved, so the requirements list every package.
    run(*PIP, "install", "--no-deps", "--no-compile", "--requirement", VENV / "requirements.txt")
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--editable", ".")
    # pip would compile on one core, and the packages' own tests too.
    compiling = ("-m", "compileall", "-qq", "-j", "0", "-x", r"\btests\b", VENV)
    subprocess.run([BIN / "python", "-W", "ignore", *compiling])  # a few files are for Python 2
    ready.touch()


def demo() -> None:
    run("oarlock", "train", "maddpg-spread")


def lint() -> None:
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")


def types() -> None:
    run("mypy", "--platform", "linux", "-p", "oarlock")


def docs() -> None:
    run("mkdocs", "build")


def warm_up() -> None:
    """Once, or each of the tests' many processes would compile the source and the kernels again."""
    run("python", "-m", "compileall", "-q", "oarlock", "agents", "algorithms", "models")
    run("oarlock", "doctor", stdout=subprocess.DEVNULL)
    worlds = "'Foraging-5x5-2p-1f-v3', 'rware-tiny-2ag-v2'"
    run(
        "python",
        "-W",
        "ignore",
        "-c",
        f"import oarlock; [*map(oarlock.envs.make_envs, ({worlds}))]",
    )


def test() -> None:
    test_all("--quick")


def test_all(*options: str) -> None:
    lint()
    checks = [warm_up]
    if Path("oarlock", "agents").is_dir():
        checks += [types, docs]
    else:
        print("This clone has no symbolic links, so mypy and mkdocs are left out.", flush=True)
    with ThreadPoolExecutor() as pool:
        for job in [*map(pool.submit, checks)]:
            job.result()
    # Three processes for two cores: the one with the cluster tests spends minutes waiting.
    clusters = [] if sys.platform == "linux" else ["--ignore", "tests/cluster"]
    in_parallel = ("--numprocesses", 3, "--dist", "loadgroup", "--no-loadscope-reorder")
    run("python", "-m", "pytest", *in_parallel, *clusters, *options)


def main() -> None:
    os.chdir(Path(__file__).resolve().parent)
    tasks = {"setup": lambda: None, "test-all": test_all}
    tasks |= {task.__name__: task for task in (demo, test, lint, types, docs)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--gpu", type=int, choices=(0, 1), help="Paddle's build; it is remembered")
    options = parser.parse_args()
    try:
        setup((VENV / ".ready-gpu").exists() if options.gpu is None else options.gpu)
        tasks[options.task]()
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except KeyboardInterrupt:
        sys.exit(1)


if __name__ == "__main__":
    main()
