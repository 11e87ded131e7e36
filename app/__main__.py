import os
import sys

# `python -m` puts the current folder on the path, where a cloned `yaml.py` would run as ours.
if not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):
    del sys.path[0]

from .cli import program

program()
