from ..laws import suite

observed, test_case = suite(
    r"""
=== same: entries that are not read, whichever way the others are
from omegaconf import OmegaConf
cfg = OmegaConf.create({"data": {"size": 3, "name": "${run.name}"}, "run": {"name": "a", "dir": <<"x"|"y">>}})
def cut(section):
    return section.size, section["name"], section.get("depth", 1), "seed" in section
f = lambda n: (cut(cfg.data), cfg.run.name)
=== same: the config around a section that counts in whole
from omegaconf import OmegaConf
section = OmegaConf.create({"data": {"sizes": [1, 2]}, "rate": <<1|2>>}).data
f = lambda n: OmegaConf.to_yaml(section)
=== differ: what a section refers to outside itself
from omegaconf import OmegaConf
section = OmegaConf.create({"data": {"sizes": ["${rate}"]}, "rate": <<1|2>>}).data
f = lambda n: list(dict(section)["sizes"])
=== differ: an entry that comes from the environment
import os
from omegaconf import OmegaConf
os.environ["PREFIX"] = <<"a"|"b">>
cfg = OmegaConf.create({"prefix": "${oc.env:PREFIX}"})
f = lambda n: cfg.prefix
=== differ: an entry that appears
from omegaconf import OmegaConf
cfg = OmegaConf.create({"a": 1, <<|"b": None>>})
f = lambda n: (cfg.a, cfg.get("b", 0))
=== differ: an entry that is missing, and then given
from omegaconf import OmegaConf
cfg = OmegaConf.create({"a": <<"???"|1>>})
f = lambda n: cfg.get("a", 0)
=== differ: an entry with the name of a method
from omegaconf import OmegaConf
cfg = OmegaConf.create({"items": <<1|2>>})
f = lambda n: cfg["items"]
=== differ: how an entry was written
from omegaconf import OmegaConf
cfg = OmegaConf.create({"a": 1, "b": <<1|"${a}">>})
f = lambda n: OmegaConf.to_yaml(cfg)
=== differ: the root of a section
from omegaconf import OmegaConf
section = OmegaConf.create({"data": {}, "rate": <<1|2>>}).data
f = lambda n: section._get_root().rate
=== differ: what is selected from above a section
from omegaconf import OmegaConf
section = OmegaConf.create({"data": {}, "rate": <<1|2>>}).data
f = lambda n: OmegaConf.select(section, "..rate")
=== differ: a file that an entry names
from omegaconf import OmegaConf
cfg = OmegaConf.create({"words": "words.txt"})
f = lambda n: open(cfg.words).read()
--- words.txt
<<one|two>>
""",
    needs=["omegaconf"],
)
