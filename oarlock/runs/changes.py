"""The record of what was changed in the middle of a run."""

import json
import logging

from oarlock import secrets
from oarlock.config import Config
from oarlock.config.changes import differences, is_bookkeeping
from oarlock.runs import own_code, storage
from oarlock.runs.run import Run


def record_changes(
    run: Run, saved: Config, wanted: Config, step: int, code: dict[str, str]
) -> None:
    """Records in run.json which keys and code changed when the run resumed from ``step``.

    ``code`` holds the digests of the current code.
    """
    edited = own_code.edited(run, code)
    for name in edited:
        logging.getLogger("oarlock").warning(
            "%s has been edited, and %s goes on with the new code.", name, run.path
        )
    before = {
        key: old
        for key, old, _ in differences(saved.model_dump(), wanted.model_dump())
        if not is_bookkeeping(key) and not key.startswith(("eval.", "cluster.", "data.source"))
    }
    past = run._about.get("changes", [])
    # Changes recorded at or after this step were rolled back, but their code edits still apply.
    kept = [change for change in past if change["step"] < step]
    for change in past[len(kept) :][::-1]:
        edited |= change["code"]
    change = json.loads(json.dumps({"step": step, "keys": before, "code": edited}, default=str))
    changes = [*kept, change] if step and (before or edited) else kept
    digests = run._about.get("code_digests", {})
    if changes != past or edited:
        run._about |= {"changes": changes, "code_digests": digests | code}
        storage.write_json(run.path / "run.json", run._about)


def history(run: Run) -> str:
    """In words, what was different earlier in a run that has been changed or extended."""
    parts = []
    for change in run._about.get("changes", []):
        keys = [f"{key}={json.dumps(old)}" for key, old in secrets.withheld(change["keys"]).items()]
        keys += [f"{name} {digest[:6]}" for name, digest in change["code"].items()]
        parts.append(f"{' and '.join(keys)} until step {change['step']:,}")
    return "; ".join(parts)
