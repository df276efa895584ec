#!/usr/bin/env python3
"""Stands in for the binary when mapjoin was installed with pip: runs the extension module that was shipped beside it."""

import importlib.util
import os
import sys


def main() -> int:
    spec = importlib.util.spec_from_file_location(
        "_native", os.path.abspath(os.path.join(sys.argv[3], "mapjoin-native.so"))
    )
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return int(module.main(sys.argv))


if __name__ == "__main__":
    sys.exit(main())
