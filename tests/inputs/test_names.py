"""Names that are fit to print."""

import pytest

import oncemap as om
from oncemap.inputs.names import public, reason


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@example.invalid/a.csv?token=a/b", "https://example.invalid/a.csv"),
        ("https://example.invalid/a.csv?name=a b&sig=secret", "https://example.invalid/a.csv"),
        ("zip://a.csv::ftp://me:secret@example.invalid/b.zip", "zip://a.csv::ftp://example.invalid/b.zip"),
        ("s3://KEY:se/cr+et@bucket/me@work.csv", "s3://bucket/me@work.csv"),
        ("zip://a.csv::s3://KEY:se/cret@bucket/b.zip", "zip://a.csv::s3://bucket/b.zip"),
        ("ftp://example.invalid:21/me@work.csv", "ftp://example.invalid:21/me@work.csv"),
        ("s3://bucket/part-?/me@work.csv", "s3://bucket/part-?/me@work.csv"),
        ("abfs://dev@team.example.invalid/a?sig=secret", "abfs://dev@team.example.invalid/a"),
        ("abfss://me:secret@team.example.invalid/a", "abfss://team.example.invalid/a"),
        ("notes/what?=me@work.csv", "notes/what?=me@work.csv"),
    ],
)
def test_names_have_no_credentials(url, shown):
    assert public(url) == shown


def test_an_error_has_none_either():
    url = "https://me:hunter22@example.invalid/a?sig=secret"
    error = OSError(f"GET '{url}' and /a?sig=secret failed for hunter22 with token abcd")
    expected = "OSError: GET 'https://example.invalid/a' and /a failed for *** with token ***"
    assert reason(error, url, {"token": "abcd"}) == expected


def test_two_azure_containers_are_two_caches():
    assert om.Cache("abfs://dev@team.example.invalid/c").url != om.Cache("abfs://prod@team.example.invalid/c").url


SECRET_URL = "memory://me:hunter22@absent/a.csv?sig=hunter22"


@pytest.mark.parametrize(
    "use",
    [
        om.dataset,
        om.read,
        lambda url: om.key(len, depends_on=url),
        lambda url: om.Cache("folder", local=url),
        lambda url: om.Cache("memory://cache", local=url),
        lambda url: om.dataset({"a": [1]}).write(url, format="unknown"),
    ],
)
def test_no_message_repeats_a_password(use):
    with pytest.raises(om.InputError) as caught:
        use(SECRET_URL)
    assert "hunter22" not in str(caught.value)
