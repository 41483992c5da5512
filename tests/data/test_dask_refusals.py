"""What a Dask frame cannot do is refused, with the reason."""

import numpy as np
import patsy
import pytest

from dask_frames import same_fit, simulate, split
from gevglm import DataError, FenchelYoung, SeparationError

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def frame():
    return simulate(3000)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


class Ranks:
    def memorize_chunk(self, x):
        self.values = np.sort(x)

    def memorize_finish(self):
        pass

    def transform(self, x):
        return np.searchsorted(self.values, x)


ranks = patsy.stateful_transform(Ranks)


def last_row(name, value):
    def edit(frame):
        return frame.assign(**{name: [*frame[name][:-1], value]})

    return edit


class TestRefusals:
    @pytest.mark.parametrize(
        ("formula", "edit", "keywords"),
        [
            ("y ~ x", last_row("y", 4), {}),
            ("y ~ x", lambda f: f.assign(y=0), {}),
            ("y ~ x", lambda f: f.assign(y=f.y + 1), {}),
            ("y ~ x", lambda f: f.assign(x=np.nan), {}),
            ("y ~ x", lambda f: f[:0], {}),
            ("y ~ x", last_row("x", np.inf), {}),
            ("y ~ x", last_row("x", 1e200), {}),
            ("y ~ x", last_row("x", np.nan), {"missing": "raise"}),
            ("y ~ center(x)", last_row("x", np.inf), {}),
            ("y ~ np.log(z)", last_row("z", 0), {}),
            ("y ~ n", lambda f: last_row("n", "n/a")(f.astype({"n": str})), {}),
            ("y ~ x", last_row("w", -1), {"freq_weights": "w"}),
            ("y + n ~ x", last_row("n", -1), {}),
            ("y ~ xx", lambda f: f, {}),
            ("y ~ x", lambda f: f, {"offset": "shfit"}),
            ("y ~ bs(x, df=1)", lambda f: f, {}),
            ("y ~ C(x)", lambda f: f, {}),
            ("y ~ poly(x, 0)", lambda f: f, {}),
            ("center(y) ~ x", lambda f: f, {}),
            ("y ~ I(x * 1e-200)", lambda f: f, {}),
            ("y ~ year", lambda f: f.set_index("year"), {}),
        ],
    )
    def test_bad_input_gets_the_message_that_it_gets_in_memory(
        self, frame, formula, edit, keywords
    ):
        messages, frame = [], edit(frame)
        for data in (split(frame), frame):
            with pytest.raises(DataError) as caught:
                FenchelYoung.from_formula(formula, data, xi=0.1, **keywords)
            messages.append(str(caught.value))
        assert messages[0].removesuffix(" (In partition 2.)") == messages[1]

    def test_the_first_faulty_partition_is_named(self, frame):
        frame = frame.assign(x=frame.x.mask(frame.index.isin([1500, 2500]), np.inf))
        with pytest.raises(DataError, match=r"row 1500.*In partition 1; 1 later partition"):
            FenchelYoung.from_formula("y ~ x", split(frame))

    def test_complete_separation(self, frame):
        with pytest.raises(SeparationError, match="by x"):
            FenchelYoung.from_formula("I(x > 1) ~ x", split(frame, 2), xi=0.1).fit()

    @pytest.mark.parametrize(
        "term",
        [
            "I(x - x.mean())",
            "x.shift()",
            "center(x.cumsum())",
            "pd.qcut(x, 3)",
            "gappy.fillna(gappy.mean())",
            "I(era - era.mean())",  # zero throughout each partition
            "label.astype('category').cat.codes",
            "ranks(x)",
        ],
    )
    def test_terms_that_read_other_rows(self, frame, term):
        frame = frame.assign(gappy=frame.x.mask(frame.index == 2900), era=frame.index // 1500)
        frame = frame.assign(label=frame.era.map({0: "early", 1: "late"}))
        with pytest.raises(DataError, match="needs all rows in one place"):
            FenchelYoung.from_formula(f"y ~ {term}", split(frame, 2))

    @pytest.mark.parametrize(
        "use",
        [
            lambda model: model.fit(cov_type="HAC", cov_kwds={"maxlags": 2}),
            lambda model: model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(3000) % 9}),
            lambda model: model.fit(ridge=[0.1, 1.0]),
            lambda model: model.fit().bootstrap(10, seed=0),
            lambda model: model.fit().fittedvalues,
        ],
    )
    def test_work_that_needs_all_rows(self, frame, use):
        model = FenchelYoung.from_formula("y ~ x", split(frame, 2), xi=0.1)
        with pytest.raises(DataError, match="all rows in one place"):
            use(model)

    def test_weights_as_values(self, frame):
        with pytest.raises(DataError, match="name of a column"):
            FenchelYoung.from_formula("y ~ x", split(frame), freq_weights=frame.n)

    def test_missing_cluster(self, frame):
        model = FenchelYoung.from_formula("y ~ x", split(last_row("site", None)(frame)), xi=0.1)
        with pytest.raises(DataError, match="site is missing in row 2999"):
            model.fit(cov_type="cluster", cov_kwds={"groups": "site"})

    def test_what_grows_with_the_rows_is_bounded(self, frame, monkeypatch):
        monkeypatch.setattr("gevglm._data.dask.sample.MAX_CELL_NUMBERS", 6000)
        monkeypatch.setattr("gevglm._formula.summaries.MAX_DISTINCT", 2000)
        monkeypatch.setattr("gevglm._data.dask.partitions.MAX_LISTED_BYTES", 2000)
        model = FenchelYoung.from_formula("y ~ x", split(frame), xi=0.1)
        with pytest.raises(DataError, match="over 2,000 distinct values of z"):
            model.fit(cov_type="cluster", cov_kwds={"groups": "z"})
        with pytest.raises(DataError, match="Give knots="):
            FenchelYoung.from_formula("y ~ cr(x, df=3)", split(frame))
        frame = frame.assign(y=frame.y.where(frame.g != "c", 0))
        with pytest.raises(DataError, match="separate many distinct rows"):
            FenchelYoung.from_formula("y ~ x * g", split(frame, 2), xi=0.1).fit()

    def test_identifiers_and_continuous_responses(self):
        parts = split(simulate(12_000))
        with pytest.raises(DataError, match="over 5,000 levels"):
            FenchelYoung.from_formula("y ~ C(x)", parts)
        with pytest.raises(DataError, match="two values, but holds over 5,000"):
            FenchelYoung.from_formula("z ~ x", parts)

    def test_files_that_change_after_the_model_is_made(self, frame, tmp_path):
        path = tmp_path / "rows.parquet"
        frame.to_parquet(path)
        model = FenchelYoung.from_formula("y ~ x", dd.read_parquet(path), xi=0.1)
        frame.assign(x=frame.x.to_numpy()[::-1]).to_parquet(path)
        with pytest.raises(DataError, match="other rows than when the model was made"):
            model.fit()

    def test_assigning_to_the_frame_does_not_reach_the_model(self, frame):
        parts, clustered = split(frame), {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
        model = FenchelYoung.from_formula("y ~ x", parts, xi=0.1)
        parts["x"], parts["site"] = parts.z, parts.partner
        expected = FenchelYoung.from_formula("y ~ x", frame, xi=0.1).fit(**clustered)
        same_fit(model.fit(**clustered), expected)
