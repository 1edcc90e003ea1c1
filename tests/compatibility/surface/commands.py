"""Prints the commands and options that `--help` shows. It is run by the interpreter of the gpuq in question."""

import contextlib
import io
import re
import runpy
import sys


def help_of(*command):
    """In this process, since starting one for each command would take ten seconds."""
    sys.argv = ["gpuq", *command, "--help"]
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        runpy.run_module("gpuq", run_name="__main__")
    return output.getvalue()


def entries(text):
    """The first column of the help's tables, such as "submit" or "-j, --jobs LIST"."""
    tables = re.findall(r"^\S.*:\n((?:  .*\n)+)", text, re.MULTILINE)
    return re.findall(r"^  (\S+(?: \S+)*)", "".join(tables), re.MULTILINE)


def print_facts(*command):
    for entry in entries(help_of(*command)):
        if entry.startswith("-"):
            words = entry.replace(",", " ").replace(" / ", " ").split()
            kind = "is a switch" if words[-1].startswith("-") else "takes a value"
            for option in (word for word in words if word.startswith("-")):
                print("option", "gpuq", *command, option, kind)
        else:
            print("command gpuq", *command, entry)
            print_facts(*command, entry)


print_facts()
