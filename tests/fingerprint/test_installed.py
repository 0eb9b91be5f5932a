"""Installed code counts by name and version, and the user's changes to it by their code."""

from .laws import suite


def library(version="1.0", body="return n", name="Stem-Kit", folder="site-packages"):
    return f"""
--- {folder}/stem/__init__.py
LIMIT = 1
def inner(n):
    {body}
def run(n):
    return inner(n) * LIMIT
class Stemmer:
    def run(self, n):
        return inner(n)
--- {folder}/kit.dist-info/METADATA
Name: {name}
Version: {version}
--- {folder}/kit.dist-info/RECORD
stem/__init__.py,,
"""


SETUP = "import sys; sys.path.append(__file__[:-7] + 'site-packages')"
UPGRADED = library("<<1.0|1.1>>", "return <<1|2>>")

observed, test_case = suite(f"""
=== differ: an upgrade
{SETUP}
from stem import run
def f(n):
    return run(n)
{UPGRADED}
=== differ: an upgrade of a library whose object is held
{SETUP}
import stem
f = stem.Stemmer().run
{UPGRADED}
=== differ: an upgrade of a library that the function imports
{SETUP}
def f(n):
    import stem
    return stem.run(n)
{UPGRADED}
=== same: a library that the function imports, before and after it has
{SETUP}
def f(n):
    from stem import run
    return run(n)
<<assert "stem" not in sys.modules|f(1)>>
{library()}
=== same: an upgrade that is ignored, by the distribution's name
{SETUP}
import stem
OPTIONS = {{"ignore": "package:stem_kit"}}
def f(n):
    return stem.run(n)
{library("<<1.0|1.1>>")}
=== same: code that is not followed into a library, installed in a folder of any name
import sys; sys.path.append(__file__[:-7] + 'vendor')
import stem
def f(n):
    return stem.run(n)
{library(body="return <<n|n + 0>>", folder="vendor")}
=== differ: another commit of the same version
{SETUP}
import stem
def f(n):
    return stem.run(n)
{library(body="return <<1|2>>")}
--- site-packages/kit.dist-info/direct_url.json
{{"url": "https://example.org/kit", "vcs_info": {{"vcs": "git", "commit_id": "<<aaaa|bbbb>>"}}}}
=== differ: code among installed packages that no distribution owns
{SETUP}
import loose
def f(n):
    return loose.run()
--- site-packages/loose.py
def run():
    return <<1|2>>
=== differ, stays: a library's function replaced by the user's
{SETUP}
import stem
stem.run = lambda n: <<1|2>>
def f(n):
    return stem.run(n)
{library()}
=== differ, stays: a function replaced beneath the one that is called
{SETUP}
import stem
from stem import run
stem.inner = lambda n: <<1|2>>
def f(n):
    return run(n)
{library()}
=== differ, stays: a library's method replaced by the user's
{SETUP}
import stem
<<|stem.Stemmer.run = lambda self, n: 0>>
stemmer = stem.Stemmer()
def f(n):
    return stemmer.run(n)
{library()}
=== differ, stays: a replaced function of a library that the function imports
{SETUP}
import stem
stem.run = lambda n: <<1|2>>
def f(n):
    import stem
    return stem.run(n)
{library()}
=== differ, stays: a library's setting that the function reads
{SETUP}
import stem
stem.LIMIT = <<1|2>>
def f(n):
    return stem.LIMIT
{library()}
""")
