#!/usr/bin/env bash
# Installs the last commit with plain pip, as a wheel and from a git URL, each into a new venv, and
# trains a shipped config and a compiled env from a folder that holds the user's own models.py.
# Arguments are overrides for the runs.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$checkout" clone
mkdir project
cp clone/examples/battery.py project/
for name in models agents algorithms configs; do
    echo "raise SystemExit('The user\'s $name.py was imported in place of ours')" > "project/$name.py"
done

for source in wheel git; do
    "${PYTHON:-python3}" -m venv "$source"
    if [ "$source" = wheel ]; then
        wheel/bin/pip wheel --quiet --no-deps --wheel-dir dist ./clone
        wheel/bin/pip install --quiet dist/oarlock-*.whl
    else
        git/bin/pip install --quiet "git+file://$checkout"
    fi
    echo "== $source"
    "$source/bin/pip" check
    for config in maddpg-spread battery.py:Battery; do
        run=$source/${config%.py:*}
        (cd project && "../$source/bin/python" -m oarlock train $config "$@" --out "$run")
        (cd project && "../$source/bin/oarlock" eval "$run" --episodes 10)
    done
done
