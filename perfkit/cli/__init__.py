"""The `perfkit` command."""

import atexit
import gc
import os
import sys
import traceback

from perfkit.cli import cause_commands, measure_commands, night_commands, result_commands  # noqa: F401 (they register)
from perfkit.cli.app import app, say
from perfkit.errors import PerfkitError

# Importing pandas makes many objects and no garbage, so collecting often only delays the start.
GC_THRESHOLD = 200_000
CRASH = 70  # the exit status; sysexits.h has it for an internal error


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # or the exit would walk all that pandas holds
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="perfkit")
    except PerfkitError as error:
        say(f"perfkit: {error}")
        sys.exit(2)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        say(f"perfkit: {where}{error.strerror or error}. Check the path, its permissions and the free disk space.")
        sys.exit(2)
    except MemoryError:
        say("perfkit: it ran out of memory, so there is no answer. Give it more, or fewer results at a time.")
        sys.exit(CRASH)
    except Exception:  # Python would exit with 1, which means a regression
        say(traceback.format_exc(), "perfkit: this is a fault in perfkit, so there is no answer. Please report it.")
        sys.exit(CRASH)
