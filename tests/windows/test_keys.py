"""What is keyed differently on Windows."""

import numpy as np

import oncemap as om


def test_a_long_double_is_as_short_as_a_double():
    assert om.key(np.longdouble(1)) != om.key(np.longdouble(2))
    assert om.key(np.ones(2, np.longdouble)) == om.key(np.ones(2))


def test_pythons_native_modules_are_not_the_users():
    import unicodedata

    assert "DLLs" in unicodedata.__file__
    assert "package python" in om.key(lambda text: unicodedata.normalize("NFC", text)).explain()
    assert "unidata_version" not in om.key(lambda: print(unicodedata)).explain()
