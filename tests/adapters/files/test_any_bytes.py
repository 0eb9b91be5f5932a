"""Input that is past a limit, or is anything at all."""

import json
import random
import runpy
from pathlib import Path

import pytest

from oncemap.adapters.files import parts, scanner
from oncemap.adapters.files.extent import Extent

FUZZ = runpy.run_path(str(Path(__file__).parents[2] / "fuzz" / "readers.py"))


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_any_bytes_give_rows_or_an_input_error(kind, tmp_path):
    chance, seeds = random.Random(0), FUZZ["SEEDS"][kind]
    for _ in range(200):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randrange(4)):
            start, other = chance.randrange(len(data) + 1), chance.choice([*seeds, chance.randbytes(4)])
            data[start : start + chance.randrange(3)] = other[chance.randrange(len(other)) :][: chance.randrange(6)]
        FUZZ["check"](kind, chance.randbytes(1) + data, tmp_path)


@pytest.mark.parametrize("value", ['a\\"]\\', [[], {"}": '\\\\"'}, "é["], {}])
@pytest.mark.parametrize("step", [1, 2, 3, 100])
def test_the_end_of_a_value_is_found_in_any_pieces(value, step):
    text, extent = json.dumps(value).encode(), Extent()
    for start in range(0, len(text) + 4, step):
        extent.take((text + b',"x"')[start : start + step])
    assert (extent.has_ended, extent.size) == (True, len(text))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("count", [3340, 9000])
def test_a_value_past_the_limit_is_never_parsed(refusal, small_blocks, monkeypatch, name, count):
    monkeypatch.setattr(parts, "MAX_ROW_BYTES", 10_000)
    sizes, decode = [0], scanner.DECODER.raw_decode
    monkeypatch.setattr(scanner.DECODER, "raw_decode", lambda text, idx: sizes.append(len(text)) or decode(text, idx))
    assert "line 1: the row is longer than the limit" in refusal('{"a":[' + "[]," * count + "[]]}\n", name)
    assert max(sizes) < 1000


@pytest.mark.parametrize("cell", ["", "x", '"x"'])
@pytest.mark.parametrize("before", [0, 1, 200])
def test_the_limit_on_the_cells_of_a_row(read, refusal, monkeypatch, cell, before):
    monkeypatch.setattr(parts, "MAX_COLUMNS", 50)
    message = refusal("a,b\n" * before + f"{cell}," * 50 + "x\n", on_bad_lines="skip")
    assert f"line {before + 1}: the row has more cells than the limit of 50" in message
    assert len(read(",".join(f'"c{number}"' for number in range(50)) + "\n" + f"{cell}," * 49 + "x\n")) == 50
