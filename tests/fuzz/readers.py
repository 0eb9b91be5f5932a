"""Any bytes give rows or an InputError, and the same ones wherever the blocks end.

    python tests/fuzz/readers.py csv -max_total_time=240
    python tests/fuzz/readers.py json -max_total_time=240

That needs atheris. It saves an input that fails as crash-*; give that file in place of the flag to run it again.
"""

import contextlib
import json
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

# An input's first byte chooses among these, and the rest is the file.
OPTIONS = {
    "csv": [
        ("a.csv", {}),
        ("a.tsv", {}),
        ("a.csv", {"header": None, "on_bad_lines": "pad"}),
        ("a.csv", {"escapechar": "\\", "on_bad_lines": "skip"}),
        ("a.csv", {"quoting": 3, "skip_blank_lines": False}),
        ("a.csv", {"delimiter": ";", "decimal": ",", "thousands": "."}),
        ("a.csv", {"delimiter": " ", "skipinitialspace": True, "skiprows": 1}),
        ("a.csv", {"dtype": "json"}),
        ("a.csv", {"dtype": "float", "na_values": ["-"]}),
        ("a.csv", {"dtype": {"a": "int32", "b": "date"}, "columns": ["b", "a"]}),
        ("a.csv", {"encoding": "cp1252", "column_names": ["a", "b"]}),
    ],
    "json": [
        ("a.jsonl", {}),
        ("a.json", {}),
        ("a.jsonl", {"dtype": "json"}),
        ("a.json", {"dtype": "string"}),
        ("a.jsonl", {"dtype": {"a": "float"}, "columns": ["b", "a"]}),
        ("a.json", {"field": "a.b"}),
        ("a.json", {"orient": "columns"}),
        ("a.json", {"orient": "index"}),
    ],
}
SEEDS = {
    "csv": [
        b'a,b\n1,2024-01-02\nNA,"x ""y""\nz"\n3,\n',
        b"Title\n\na;b\r\n1,5;true\r\n1.234,5;#N/A\r\n;\r\n",
        b'a, b\n-1e+5, "[1,{""k"":null}]"\n007, \\"\n$4.50, inf\n',
        b"a\tb\n1\t2\n3\t4\n9223372036854775808\t#DIV/0!\n",
    ],
    "json": [
        b'{"a":1,"b":{"c":[1.5],"d":null}}\n' * 3 + b'{"a":2,"b":{"c":[]}}\n',
        b'{"a":"x","b":[{"c":1}]}\n{"a":null,"b":[{"c":2}]}\n{"a":"\\ud83d\\\\","b":"text"}\n{"c":{}}\n',
        b'[{"a":9007199254740993,"b":true},\n {"a":-0.0,"b":[NaN,1e999]}]',
        b'{"a":{"b":[{"a":1},{"b":"\\"]"}]},"c":{"b":[2]}}',
        b'{"a":0.5,"b":[[],[null]]}\n' * 3 + b'{"a":-0,"b":[[1]]}\n{"a":1e2,"b":null}\n',
        b'{"a":0.5,"b":"x"}\n' * 3 + b'{"a":-Infinity,"b":"\\ud83d\\ude00"}\n{"a":NaN}\n',
    ],
}


def outcome(path, options, block_bytes):
    """The rows and warnings of a read, or None if it is refused."""
    import oncemap as om
    from oncemap.adapters.files import find, jsonrows, parts, sparsedicts, storing
    from oncemap.engine.step import open_store

    with (
        mock.patch.object(parts, "BLOCK_BYTES", block_bytes),
        mock.patch.object(jsonrows, "_SAMPLE_BYTES", block_bytes // 8),
        mock.patch.multiple(sparsedicts, _MIN_KEYS=block_bytes // 32, _MAX_SHARE=0.8),
    ):
        store = open_store(om.Cache(path.parent / "cache")._home)
        try:
            manifest, said = storing.Read(store, find(path), [path.name], options).run()
        except om.InputError:
            return None
    manifest.to_arrow().validate(full=True)
    return repr(list(manifest.python_rows())), len(said)


def check(kind, data, folder):
    if not data:
        return
    name, options = OPTIONS[kind][data[0] % len(OPTIONS[kind])]
    path = Path(folder, name)
    path.write_bytes(data[1:])
    whole, in_blocks = outcome(path, options, 1 << 16), outcome(path, options, 32)
    # A CSV file's layout, and any file's encoding, is found from its first block, which is never this small.
    if kind == "json" and b"\0" not in data[1:]:
        assert whole == in_blocks
    if options == {"dtype": "json"} and kind == "json" and whole:
        _check_is_exact(data[1:], whole[0])


def _check_is_exact(content, rows):
    with contextlib.suppress(ValueError):
        parsed = [json.loads(line) for line in content.decode().split("\n") if line.strip()]
        if all(isinstance(row, dict) for row in parsed):
            names = dict.fromkeys(name for row in parsed for name in row)
            assert rows == repr([{name: row.get(name) for name in names} for row in parsed])


def main(kind, *flags):
    import atheris

    import oncemap.cache

    with atheris.instrument_imports(include=["oncemap"]):
        import oncemap.adapters.files.storing  # noqa: F401

    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus")
        corpus.mkdir()
        for choice in range(len(OPTIONS[kind])):
            for number, seed in enumerate(SEEDS[kind]):
                (corpus / f"{choice}-{number}").write_bytes(bytes([choice]) + seed)
        inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
        atheris.Setup([sys.argv[0], "-max_len=300", *flags, *inputs], lambda data: check(kind, data, folder))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
