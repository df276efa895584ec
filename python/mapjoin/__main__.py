"""The `mapjoin` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command clears up after Ctrl-C itself, and leaves a signal alone that already has a handler.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["mapjoin", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
