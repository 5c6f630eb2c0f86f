"""The command line: arguments, thin calls of the public interface, and exit codes."""

import argparse
import gc
import os
import re
import sys
import warnings
from collections.abc import Sequence

from pdembed.cli.arguments import build_parser
from pdembed.errors import PdembedError


def run() -> int:
    """Be the whole process, which the garbage collector would otherwise slow by a third.

    Importing torch and scikit-learn makes a million objects that live to the end. By default they
    are searched for cycles many times on the way, and once more on exit.
    """
    gc.set_threshold(200_000)
    warnings.formatwarning = lambda message, *_, **__: f"pdembed: {message}\n"
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0, or 1 for bad input; bad arguments exit with 2."""
    options = vars(build_parser().parse_args(arguments))
    command, parser = options.pop("command"), options.pop("parser")
    try:
        command(**options)
        sys.stdout.flush()
    except PdembedError as error:
        print(f"{parser.prog}: {error}{_as_flags(str(error), parser)}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\n{parser.prog}: interrupted. What was stored is safe.", file=sys.stderr)
        return 130
    return 0


def _as_flags(message: str, parser: argparse.ArgumentParser) -> str:
    """Show the flags for the Python options that a message names."""
    usage = " ".join(parser.format_usage().split())
    names = dict.fromkeys(name.replace("_", "-") for name in re.findall(r"\b(\w+)=", message))
    flags = [found[0] for name in names if (found := re.search(rf"--{name} [^\s\]]+", usage))]
    return f" (On the command line: {', '.join(flags)})" if flags else ""
