"""Writing a file so that a failure loses nothing."""

import os
from pathlib import Path
from uuid import uuid4


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file in one step, once the new text is safely on disk."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename:
            error.filename = str(path)  # the draft's name would only puzzle
        raise
    finally:
        draft.unlink(missing_ok=True)
