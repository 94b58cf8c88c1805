"""The command line. Commands import what they need, so that `--help` is quick."""

import gc
import sys

from ..errors import InputError
from . import answers, sweeps  # noqa: F401  (importing them adds their commands)
from .app import app


def main() -> None:
    """Exit with 0 if all is done, 1 if cells failed, 2 on bad input, and 130 if interrupted."""
    gc.set_threshold(100_000)  # the default spends a tenth of start-up searching fresh imports for garbage
    try:
        app(prog_name="gramsweep")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        cause = error.strerror if error.strerror and not error.filename else error
        print(
            f"error: {cause}. Finished cells are kept: mend that and run the same command again.",
            file=sys.stderr,
        )
        sys.exit(2)
    finally:
        gc.freeze()  # and as long again on the way out
