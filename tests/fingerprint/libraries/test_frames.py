"""pandas, Polars, scikit-learn, Pillow and `datasets`."""

from ..laws import suite

observed, test_case = suite(
    r"""
=== same: a pandas frame's blocks and caches
import pandas as pd
FRAME = pd.DataFrame({"a": [1, 2], "b": [3, 4], "c": ["x", None]}, index=["p", "q"])
<<|FRAME = pd.concat([FRAME[[name]].copy() for name in FRAME], axis=1); FRAME.loc["p"]; FRAME.c.str.upper()>>
def f(n):
    return FRAME.to_dict()
=== same: every kind of pandas column, after use
import pandas as pd
days = pd.date_range("2024", periods=2, tz="UTC")
FRAME = pd.DataFrame({
    "masked": pd.arrays.IntegerArray(pd.Series([1, <<0|7>>]).to_numpy(), pd.Series([False, True]).to_numpy()),
    "kind": pd.Categorical(["a", "b"]), "day": days, "month": pd.period_range("2024", periods=2, freq="M"),
    "span": pd.interval_range(0, 2), "sparse": pd.arrays.SparseArray([0, 1]), "list": [[1], {}], "gap": days - days,
}, index=pd.MultiIndex.from_tuples([(1, "a"), (2, "b")]))
HELD = [FRAME, days, pd.Timestamp("2024"), pd.NA, pd.NaT]
def f(n):
    return str(HELD), FRAME.loc[1].shape, days.is_monotonic_increasing
<<|f(1)>>
=== differ: a pandas cell
import pandas as pd
NAMES = pd.Series(["a", <<"b"|"c">>])
def f(n):
    return NAMES[1]
=== differ: a pandas index
import pandas as pd
PRICES = pd.Series([1, 2], index=<<[3, 4]|[4, 3]>>)
def f(n):
    return PRICES[n]
=== differ: unused categories
import pandas as pd
KINDS = pd.Series(pd.Categorical(["a"], categories=["a", <<"b"|"c">>]))
def f(n):
    return KINDS.value_counts().to_dict()
=== differ: an index's frequency
import pandas as pd
DAYS = pd.DatetimeIndex(["2024-01-01", "2024-01-02"], freq=<<None|"D">>)
def f(n):
    return DAYS.freq
=== differ: a frame's attrs
import pandas as pd
FRAME = pd.DataFrame({"a": [1]})
FRAME.attrs["unit"] = <<"m"|"s">>
def f(n):
    return FRAME.attrs
=== differ, stays: a global named in a query
import pandas as pd
LIMIT = <<1|2>>
def f(n):
    return len(pd.DataFrame({"a": [1, 2, 3]}).query("a > @LIMIT"))
=== same: a Polars frame's chunks
import polars as pl
FRAME = pl.DataFrame({"a": [1, None], "b": ["x", "y"], "c": [[1], []]}).with_columns(d=pl.col("b").cast(pl.Categorical))
<<|FRAME = pl.concat([FRAME[:1], FRAME[1:]], rechunk=False)>>
def f(n):
    return FRAME.to_dicts()
=== differ: a Polars cell
import polars as pl
NAMES = pl.Series(["a", <<"b"|"c">>], dtype=pl.Enum(["a", "b", "c"]))
def f(n):
    return NAMES[1]
=== differ: a Polars expression
import polars as pl
SHIFT = pl.col("a") + <<1|2>>
def f(n):
    return pl.DataFrame({"a": [n]}).select(SHIFT).item()
=== differ: Polars expressions with numbers that JSON lacks
import polars as pl
FILL = pl.col("a").fill_null(float(<<"inf"|"-inf">>))
def f(n):
    return pl.DataFrame({"a": [None, 1.0]}).select(FILL).item(0, 0)
=== same: a Polars expression with a series and a set of columns, after use
import polars as pl
FOUND = pl.exclude("x", "y", "z").is_in([1, 3])
def f(n):
    return pl.DataFrame({"a": [n]}).select(FOUND).item()
<<|f(1)>>
=== refused: a Polars expression with a Python function
import polars as pl
SHIFT = pl.col("a").map_elements(lambda v: v, return_dtype=pl.Int64)
def f(n):
    return pl.DataFrame({"a": [n]}).select(SHIFT).item()
=== refused: a lazy Polars frame
import polars as pl
ROWS = pl.LazyFrame({"a": [1]})
def f(n):
    return ROWS.collect()
=== same: fitted estimators, after use
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
texts = ["red fox", "blue jay", "red hen"]
forest = RandomForestClassifier(3, random_state=0)
model = make_pipeline(TfidfVectorizer(stop_words=["the"]), forest).fit(texts, [0, 1, 0])
near = KNeighborsClassifier(1, algorithm="kd_tree").fit([[0], [5]], [0, 1])
sparse = KNeighborsClassifier(1).fit(model[0].transform(texts), [0, 1, 0])
def f(n):
    return model.predict(["red"]), near.predict([[n]]), sparse.predict(model[0].transform(["jay"]))
<<|f(1)>>
=== same: the number of jobs of a forest
from sklearn.ensemble import RandomForestClassifier
forest = RandomForestClassifier(3, random_state=0, n_jobs=<<1|2>>)
def f(n):
    return forest.fit([[0], [5]], [0, 1]).predict([[n]])
=== differ: a number of jobs that splits the data
import numpy
from sklearn.decomposition import LatentDirichletAllocation
topics = LatentDirichletAllocation(2, random_state=0, max_iter=2, n_jobs=<<1|2>>)
def f(n):
    return topics.fit_transform(numpy.random.default_rng(0).integers(0, 5, (40, 12))).tolist()
=== differ: what an estimator was fitted on
from sklearn.tree import DecisionTreeRegressor
model = DecisionTreeRegressor(random_state=0).fit([[0], [5]], [0, <<1|2>>])
def f(n):
    return model.predict([[n]])
=== differ: a function inside an estimator
from sklearn.preprocessing import FunctionTransformer
step = FunctionTransformer(lambda v: v + <<1|2>>)
def f(n):
    return step.transform(n)
=== same: an estimator of the user's, after use
from sklearn.base import BaseEstimator, TransformerMixin
class Shift(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, weight=None):
        return self
    def transform(self, X):
        return X
step = Shift()
def f(n):
    return step.fit_transform([[n]])
<<|f(1)>>
=== same: an image before and after it is decoded
from PIL import Image
Image.new("P", (2, 2), 1).save("mark.png")
MARK = Image.open("mark.png")
def f(n):
    return MARK.getpixel((0, 0))
<<|f(1)>>
=== differ, stays: a later frame of an animation in memory
import io
from PIL import Image
file, frames = io.BytesIO(), [Image.new("RGB", (2, 2), colour) for colour in ("red", <<"blue"|"lime">>)]
frames[0].save(file, "GIF", save_all=True, append_images=frames[1:])
FILM = Image.open(file)
FILM.load()
def f(n):
    FILM.seek(1)
    return FILM.convert("RGB").getpixel((0, 0))
=== differ: a pixel
from PIL import Image
MARK = Image.new("RGB", (2, 2), (0, 0, <<1|2>>))
def f(n):
    return MARK.getpixel((0, 0))
=== differ: a palette
from PIL import Image
MARK = Image.new("P", (1, 1))
MARK.putpalette([<<1|2>>, 0, 0])
def f(n):
    return MARK.convert("RGB").getpixel((0, 0))
=== same: a dataset in memory or on disk
import datasets
ROWS = datasets.Dataset.from_dict({"a": [1, 2]})
<<|ROWS.save_to_disk("rows"); ROWS = datasets.load_from_disk("rows")>>
def f(n):
    return ROWS[0]
=== differ: a selection of a dataset's rows
import datasets
ROWS = datasets.Dataset.from_dict({"a": [1, 2, 3]}).select(<<[2, 0]|[1, 0]>>)
def f(n):
    return ROWS[0]
""",
    needs=["pandas", "polars", "sklearn", "PIL", "datasets"],
)
