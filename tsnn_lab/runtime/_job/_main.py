"""Runs one job: it reads FOLDER/job.json, and leaves FOLDER/kernel and FOLDER/reflection.json."""

import json
import os
import runpy
import signal
from pathlib import Path

from ._guards import with_guards
from ._slang import Compilation, signatures


def main(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for the compiler
    os.chdir(folder)
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    Path("reflection.json").write_text("{}")
    if "file" in job:
        code = Path(job["file"]).read_bytes()
    elif "functions" in job:
        slang = Compilation(job["slang"], job["slang_arguments"])
        code = json.dumps(signatures(slang, job["functions"])).encode()
    else:
        outputs = ["-reflection-json", "reflection.json", "-o", "emitted"]
        code = Compilation(job["slang"], [*job["slang_arguments"], *outputs]).code()
    if job["script"]:
        text = code.decode()
        if job.get("guarded"):
            text = with_guards(text, [name for name, _ in job["modules"]], "checked" in job)
        code = runpy.run_path(job["script"])["compile_code"](job, text)
    Path("kernel").write_bytes(code)
