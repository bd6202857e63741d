"""`audiograph NAME key=value ...`"""

import sys
from importlib import import_module

from audiograph import __version__
from audiograph.cli.command import execute
from audiograph.runtime.console import say
from audiograph.runtime.errors import did_you_mean

COMMANDS = ("train", "predict", "search", "review", "evaluate", "ablate", "explain", "export")


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in COMMANDS:
        return execute(import_module(f"audiograph.{name}").run, arguments)
    if name == "--version":
        print(__version__)
    elif name in ("-h", "--help", "help"):
        print("usage: audiograph COMMAND key=value ...   (COMMAND --help lists the keys)\n")
        for command in COMMANDS:
            print(f"  {command:10}{import_module(f'audiograph.{command}').__doc__}")
    else:
        say(f"error: unknown command {name!r}{did_you_mean(name, COMMANDS)}")
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
