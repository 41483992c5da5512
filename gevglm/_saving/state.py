"""Internal objects to and from plain data that names no class by its place in the package.

A tag and the fields of its class are part of the saved format: to change either, raise the
version in ``_api/saving.py`` and add a migration there.
"""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._checks.diagnostics import diagnosis
from .._common import findings
from .._common.errors import DataError
from .._data import response, sample, source
from .._effects import variables
from .._effects.effects import summary_effects
from .._formula import design, expression
from .._inference import covariance, covariance_choice, criteria, dependence, shape_test
from .._inference.fit import Fit
from .._inference.hypotheses import logit_test, row_identity
from .._inference.profile import is_irregular, profile_limits, profile_table
from .._links import adapter as link
from .._links import distributions
from .._resampling import bootstrap, held_out, selection, validation
from .._solver import basis, newton, problem, separation
from .._tuning import estimate

_TAG = "@"
_CLASSES: dict[str, type] = {
    "about": sample.About,
    "basis": basis.Basis,
    "cells": sample.Cells,
    "clusters": dependence.Clusters,
    "coding": design.Coding,
    "coefficient limits": shape_test.CoefficientLimits,
    "covariance choice": covariance_choice.CovarianceChoice,
    "design": design.Design,
    "draws": bootstrap.Draws,
    "dyads": dependence.Dyads,
    "estimate": estimate.Estimate,
    "expression": expression.Expression,
    "factor": design.Factor,
    "finding": findings.Finding,
    "fit": Fit,
    "kind": findings.Kind,
    "foreign": distributions.Foreign,
    "gev": distributions.GEV,
    "held out": held_out.HeldOut,
    "lags": dependence.Lags,
    "layout": problem.Layout,
    "link as frozen": link.LinkAsFrozen,
    "logistic": distributions.Logistic,
    "measures": criteria.Measures,
    "neighbours": dependence.Neighbours,
    "normal": distributions.Normal,
    "part": sample.Part,
    "ranking": selection.Ranking,
    "recipe": covariance.Recipe,
    "reflected": distributions.Reflected,
    "response": response.Response,
    "sample": sample.MemorySample,
    "sandwich": covariance.Sandwich,
    "separation": separation.Separation,
    "settings": estimate.Settings,
    "solution": newton.Solution,
    "source": source.Source,
    "term": design.Term,
    "validation": validation.Validation,
    "variable": variables.Variable,
}
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}


def without_rows(fit: Fit) -> Fit:
    """Work out all that summaries need, and return the fit with no row-level data."""
    if fit.sample is None:
        return fit
    with fit.sample.progress("Summarising"):
        for need in (diagnosis, row_identity, criteria.gic):
            need(fit)
        (criteria.deviance if fit.settings.likelihood else criteria.mean_loss)(fit)
        profile_limits(fit, 0.05)
        if fit.shape_estimated:
            profile_table(fit)
            is_irregular(fit)
        with suppress(DataError):  # a function of the formula may have been lost
            summary_effects(fit)
        with suppress(DataError):  # a saturated model has no test
            logit_test(fit)
    # The extremes of each variable are values of single rows.
    known = {key: value for key, value in fit.known.items() if key != ("variables",)}
    return replace(fit, sample=None, choice=fit.choice.without_rows(), known=known)


def _only_used_columns(rows: sample.MemorySample) -> sample.MemorySample:
    rows.check_unchanged()
    frame = rows.source.frame
    used = frame.loc[:, frame.columns.isin([*rows.used, *rows.about.extras.values()])]
    return replace(rows, source=replace(rows.source, frame=used), borrowed=None)


def _column(values: Any) -> dict[str, Any]:
    """Describe a Series' or an Index's values; pandas' own pickles change between versions."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        coded = values.array
        levels = _column(coded.categories)
        return {"codes": np.asarray(coded.codes), "levels": levels, "ordered": coded.ordered}
    if isinstance(values.dtype, np.dtype):
        return {"values": np.asarray(values)}
    dtype = "object" if str(values.dtype) == "str" else str(values.dtype)
    return {"values": np.where(pd.isna(values), None, values.astype(object)), "dtype": dtype}


def _from_column(state: Mapping[str, Any]) -> Any:
    if "codes" in state:
        levels = pd.Index(_from_column(state["levels"]), tupleize_cols=False)
        return pd.Categorical.from_codes(state["codes"], levels, state["ordered"])
    if state.get("dtype", "object") == "object":
        return state["values"]
    return pd.array(state["values"], dtype=state["dtype"])


def _index(index: pd.Index) -> dict[str, Any]:
    levels = [_column(index.get_level_values(level)) for level in range(index.nlevels)]
    return {"names": list(index.names), "levels": levels}


def _from_index(state: Mapping[str, Any]) -> pd.Index:
    levels = [_from_column(level) for level in state["levels"]]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=state["names"])
    return pd.Index(levels[0], name=state["names"][0], tupleize_cols=False)


def _users(name: str, value: Any) -> dict[str, Any]:
    """Wrap something of the user's, so that failing to restore it loses nothing else."""
    if isinstance(value, ModuleType):
        return {_TAG: "module", "name": name, "module": value.__name__}
    try:
        pickled = None if value is expression.Lost else pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        pickled = None
    return {_TAG: "user's", "name": name, "pickle": pickled}


def _distribution(value: distributions.Foreign) -> Any:
    frozen: Any = value.frozen
    if isinstance(frozen, link.LinkAsFrozen):
        return {_TAG: _TAGS[link.LinkAsFrozen], "link": _users("link", frozen.link)}
    name = frozen.dist.name
    if type(getattr(stats, name, None)) is type(frozen.dist):
        return {_TAG: "scipy", "name": name, "args": frozen.args, "kwds": frozen.kwds}
    return _users("link", frozen)


@dataclass
class Encoder:
    #: Keeps shared objects shared; it holds them too, so that no id is used twice.
    seen: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def __call__(self, value: Any) -> Any:
        if id(value) not in self.seen:
            self.seen[id(value)] = value, self.encode(value)
        return self.seen[id(value)][1]

    def encode(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self, value))
        if type(value) is dict:
            return {_TAG: "dict", "items": [(key, self(item)) for key, item in value.items()]}
        if isinstance(value, pd.DataFrame):
            columns = [_column(column) for _, column in value.items()]
            axes = [_index(axis) for axis in value.axes]
            return {_TAG: "frame", "axes": axes, "columns": columns}
        if isinstance(value, sample.MemorySample):
            value = _only_used_columns(value)
        elif isinstance(value, sample.Sample):
            return None
        elif isinstance(value, Fit) and not isinstance(value.sample, sample.MemorySample):
            value = without_rows(value)
        if not is_dataclass(value):
            return value
        state = {each.name: getattr(value, each.name) for each in fields(value)}
        special = {}
        if isinstance(value, expression.Expression):
            items = [(name, _users(name, item)) for name, item in state.pop("namespace").items()]
            special["namespace"] = {_TAG: "dict", "items": items}
        elif isinstance(value, distributions.Foreign):
            state.pop("frozen")
            special["frozen"] = _distribution(value)
        return {_TAG: _TAGS[type(value)], **{k: self(v) for k, v in state.items()}, **special}


@dataclass
class Decoder:
    #: The user's stand-ins for what the state cannot restore.
    namespace: Mapping[str, Any]
    lost: list[str] = field(default_factory=list)
    seen: dict[int, Any] = field(default_factory=dict)

    def __call__(self, state: Any) -> Any:
        if type(state) in (list, tuple):
            return type(state)(map(self, state))
        if type(state) is not dict:
            return state
        if id(state) not in self.seen:
            self.seen[id(state)] = self.decode(state[_TAG], state)
        return self.seen[id(state)]

    def _users(self, state: Mapping[str, Any]) -> Any:
        name = state["name"]
        if name in self.namespace:
            return self.namespace[name]
        # Importing or unpickling somebody's code can raise anything.
        with suppress(Exception):
            if "module" in state:
                return import_module(state["module"])
            return pickle.loads(state["pickle"])
        self.lost.append(name)
        return expression.Lost

    def decode(self, tag: str, state: Mapping[str, Any]) -> Any:
        if tag == "dict":
            return {key: self(item) for key, item in state["items"]}
        if tag == "frame":
            index, names = map(_from_index, state["axes"])
            columns = dict(enumerate(map(_from_column, state["columns"])))
            return pd.DataFrame(columns, index).set_axis(names, axis=1)
        if tag == "scipy":
            return getattr(stats, state["name"])(*state["args"], **state["kwds"])
        if tag in ("module", "user's"):
            return self._users(state)
        values = {name: self(value) for name, value in state.items() if name != _TAG}
        if any(value is expression.Lost for value in values.values()):
            raise DataError(
                "The saved fit has a link of your own, whose class could not be imported. Supply "
                "it: gevglm.load(path, namespace={'link': your_link})."
            )
        if tag == "finding" and "message" in values:
            return findings.Finding.worded(**values)
        if tag == "fit" and "sandwich" not in values:
            values |= {key: values["known"].pop((key,)) for key in ("sandwich", "findings")}
        return _CLASSES[tag](**values)
