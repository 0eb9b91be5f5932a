"""A subprocess's command as words, by the rules of the system's shell."""

import os
import re
import shlex
from typing import NamedTuple

_SHELLS = ("sh", "bash", "zsh", "dash")
_FOR_CMD = re.compile(r'(?is)(?:"[^"]*\\|[^"\s]*\\|"?)cmd(?:\.exe)?"?(?:\s+/[a-z](?::\w+)?)*?\s+/c\s+(.*)')
_WINDOWS_WORD = re.compile(r'(?:"(?:\\\\|\\"|[^"])*"?|\\\\|\\"|[^\s"])+')
_CMD_WORD = re.compile(r'(?:"[^"]*"?|[^\s"<>|&])+')
_ESCAPED_QUOTE = re.compile(r'(\\*)"')


class Command(NamedTuple):
    words: list[str]
    variables: list[str]  # those that a shell will put in


def parse(words: list[str]) -> Command:
    """Windows gives the whole command as one word."""
    if os.name == "nt" and len(words) == 1:
        if found := _FOR_CMD.fullmatch(words[0]):
            return _of_cmd(found[1])
        words = [_ESCAPED_QUOTE.sub(_unescaped, word) for word in _WINDOWS_WORD.findall(words[0])] or words
    if os.path.basename(words[0]).removesuffix(".exe") in _SHELLS and "-c" in words[:-1]:
        line = words[words.index("-c") + 1]
        return Command(_split(line) or words, re.findall(r"\$\{?([A-Za-z_]\w*)", line))
    return Command(words, [])


def in_shell(line: str | bytes) -> list[str | bytes]:
    """The command that ``os.system`` runs."""
    return [f'cmd.exe /c "{os.fsdecode(line)}"'] if os.name == "nt" else ["sh", "-c", line]


def _split(line: str) -> list[str]:
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        return [os.path.expanduser(os.path.expandvars(word)) for word in words]
    except ValueError:  # the shell will say what is wrong with its quotes
        return line.split()


def _unescaped(quote: re.Match[str]) -> str:
    """Before a quote, two backslashes stand for one, and one left over makes the quote part of the word."""
    pairs, is_escaped = divmod(len(quote[1]), 2)
    return "\\" * pairs + '"' * is_escaped


def _of_cmd(line: str) -> Command:
    if line.startswith('"') and line.endswith('"'):
        line = line[1:-1]
    variable = re.compile(r"%(\w+)%")
    expanded = variable.sub(lambda found: os.environ.get(found[1], found[0]), line)
    words = [word.replace('"', "") for word in _CMD_WORD.findall(expanded)]
    return Command(words or ["cmd.exe"], variable.findall(line))
