"""Runs one job: it reads FOLDER/job.json, and leaves FOLDER/kernel and FOLDER/reflection.json."""

import json
import os
from pathlib import Path

from ._checks import with_checks, with_guards
from ._cxx import run_cxx, with_cheaper_batches, with_cpu_entry
from ._nvrtc import run_nvrtc
from ._signatures import signatures
from ._slang import Compilation


def main(folder: str) -> None:
    os.chdir(folder)
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    Path("reflection.json").write_text("{}")
    if "cxx_file" in job:
        run_cxx(job, Path(job["cxx_file"]).read_text(encoding="utf-8"))
        return
    if "functions" in job:
        slang = Compilation(job["slang"], job["slang_arguments"])
        Path("kernel").write_text(json.dumps(signatures(slang, job["functions"])))
        return
    outputs = ["-reflection-json", "reflection.json", "-o", "emitted"]
    code = Compilation(job["slang"], [*job["slang_arguments"], *outputs]).code()
    if job["target"] == "cpp":
        text = code.decode()
        if job.get("checked"):
            text = with_checks(text)
        else:
            text = with_cheaper_batches(with_guards(text) if job["modules"] else text)
        run_cxx(job, with_cpu_entry(text, job["entry"]))
    elif job["target"] == "cuda":
        run_nvrtc(job, code)
    else:
        Path("kernel").write_bytes(code)
