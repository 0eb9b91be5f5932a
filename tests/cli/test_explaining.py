"""why, and diff and key on what is stored."""

import pytest

import oncemap as om


def test_why_gives_the_changed_value_and_still_does_after_a_hit(clean, cli, as_json):
    first = clean(3)
    assert "first run" in cli("why").stdout
    clean(4)
    assert "computed 3 of 3 rows" in cli("why").stdout
    clean(4)
    text = cli("why", "clean").stdout
    assert "computed nothing" in text and "clean -> closure limit changed: 3 -> 4" in text
    told = as_json("why", "steps.py:clean")
    assert told["last"]["reason"] is None and told["last_miss"]["previous_key"] == first
    assert told["last_miss"]["changes"] == [{"path": "clean -> closure limit", "what": "changed: 3 -> 4"}]


def test_why_lists_more_changes_than_a_run_prints(clean, as_json):
    clean()
    clean(4, 1, 1, 1)
    miss = as_json("why")["last_miss"]
    assert "and 1 more" in miss["reason"] and len(miss["changes"]) == 4


def test_why_blames_the_input_and_not_an_older_key(clean, words, write, as_json):
    clean(3)
    clean(4)
    write(words, "id,text\n1,apple\n2,fig\n")
    clean(4)
    miss = as_json("why", as_json("ls", "clean")[0]["id"][:8])["last_miss"]
    assert "input columns ['text'] are new or changed" in miss["reason"] and not miss["changes"]


def test_why_takes_the_last_run_even_if_it_failed(clean, words, cli):
    def broken(row):
        raise ValueError

    assert "nothing has run" in cli("why", code=3).stderr
    clean()
    with pytest.raises(om.TransformError):
        om.read(words).map(broken)
    assert cli("why").stdout.startswith("broken, ") and "has not finished" in cli("why").stdout
    assert "broken, clean" in cli("why", "other", code=3).stderr


def test_why_explains_a_memoized_step(cli):
    @om.memoize
    def double(n):
        return 2 * n

    assert [double(1), double(2), double(2)] == [2, 4, 4]
    text = cli("why").stdout
    assert "reused its result" in text and "argument n changed: 1 -> 2" in text


def test_stored_keys_go_by_prefix_id_or_name(clean, words, cli, as_json):
    old, new = clean(3), clean(4)
    entry = next(entry["id"] for entry in as_json("ls") if entry["key"] == old)
    change = {"path": "clean -> closure limit", "what": "changed: 3 -> 4"}
    assert as_json("diff", old[:8], "clean", code=1) == {"a": old, "b": new, "changes": [change]}
    assert cli("diff", entry[:8], old).stdout == ""
    assert cli("key", "clean").stdout == f"{new}\n"
    assert "  closure limit = 3" in as_json("key", entry, "--tree")["tree"]
    assert "has no key" in cli("diff", words, "clean", code=3).stderr
    assert "no entry 'nothing'" in cli("diff", "nothing", "clean", code=3).stderr
