"""All the formulas that keep some of a formula's terms."""

from collections.abc import Iterable

from .._common.arguments import one_of
from .._common.errors import DataError
from . import syntax
from .formula import Formula

MAX_SUBSETS = 1024


def all_subsets(formula: str, keep: str | Iterable[str] = ()) -> dict[str, str]:
    """List the formulas made of some of a formula's terms, for `select`.

    An interaction appears only with the terms that it contains, and a power such as
    ``I(x**2)`` only with ``x`` and the lower powers, and ``s(x, by=g)`` only with ``g``. The
    intercept, random terms and absorbed factors stay as they are.

    Parameters
    ----------
    formula : str
        The full model.
    keep : str or list of str, optional
        Terms that every formula has.

    Returns
    -------
    dict
        Formulas by their right-hand sides, the shortest first. More than 1,024 are refused.

    Examples
    --------
    >>> list(all_subsets("y ~ a * b"))
    ['1', 'a', 'b', 'a + b', 'a + b + a:b']
    """
    parsed = Formula.parse(formula)
    terms = {":".join(term): term for term in parsed.terms if term}
    names = [keep] if isinstance(keep, str) else keep
    spelt = (":".join(Formula.parse(f"y ~ 0 + {name}").terms[0]) for name in names)
    kept = {one_of("keep", name, terms) for name in spelt}
    powers = {name: _powers(term) for name, term in terms.items()}
    needs = {
        name: {
            other
            for other, smaller in powers.items()
            if smaller != own and all(power <= own.get(base, 0) for base, power in smaller.items())
        }
        for name, own in powers.items()
    }
    kept = kept.union(*(needs[name] for name in kept))
    subsets = [kept]
    for name in sorted(
        set(terms) - kept, key=lambda name: (len(needs[name]), list(terms).index(name))
    ):
        subsets += [subset | {name} for subset in subsets if needs[name] <= subset]
        if len(subsets) > MAX_SUBSETS:
            raise DataError(
                f"The {len(terms)} terms have more than {MAX_SUBSETS:,} subsets, which is the "
                "limit. Hold some terms in every model with keep=."
            )
    has_intercept = () in parsed.terms
    sides = [
        " + ".join(name for name in terms if name in subset) or "1"
        for subset in sorted(subsets, key=len)
        if subset or (has_intercept and not parsed.absorbs)
    ]
    left, ending = " + ".join(parsed.left), ("" if has_intercept else " - 1") + parsed.ending
    return {side: f"{left} ~ {side}{ending}" for side in sides}


def _powers(term: tuple[str, ...]) -> dict[str, int]:
    powers: dict[str, int] = {}
    for code in term:
        for base, power in syntax.powers(code):
            powers[base] = powers.get(base, 0) + power
    return powers
