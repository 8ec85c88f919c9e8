"""Tries import statements in this interpreter. Run as `python -I loading.py JOBS RESULTS`.

JOBS holds a JSON list of [statement, path, line]. RESULTS gets one JSON line for each: its traceback, or an
empty string. Each is written at once, so that the caller can tell which import killed the process.
"""

import json
import os
import sys
import traceback


def _tried(statement: str, path: str, line: int) -> str:
    try:
        exec(compile("\n" * (line - 1) + statement, path, "exec"), {})
    except BaseException as error:  # some packages call sys.exit when they miss something
        frames = error.__traceback__ and error.__traceback__.tb_next
        lines = "".join(traceback.format_exception(type(error), error, frames))
        place = f'  File "{path}", line {line}, in <module>\n'
        return lines.replace(place, f"{place}    {statement}\n")
    return ""


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as jobs, open(sys.argv[2], "w", encoding="utf-8") as results:
        for job in json.load(jobs):
            print(json.dumps(_tried(*job)), file=results, flush=True)
    os._exit(0)  # a thread that an import started must not keep the process alive
