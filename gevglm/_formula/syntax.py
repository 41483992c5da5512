"""What the text of a formula says, and the slips in it that patsy would accept in silence."""

import ast
import re
from collections.abc import Iterator
from math import comb, prod
from typing import Any

from .._common.errors import DataError
from .limits import MAX_COLUMNS, MAX_ORDER

BACKTICKS = "Put a column's name in backticks if it is not a Python name: `top 5%`, `yield`."

_GAP_HANDLERS = {"fillna", "combine_first", "isna", "isnull", "notna", "notnull", "isnan"}
_GAP_HANDLERS |= {"nan_to_num", "isfinite"}


def tree_of(code: str) -> ast.expr:
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:
        hint = "Write out the terms: there is no shorthand for all columns." if code == "." else ""
        hint = "Use C() for a factor." if code.startswith("as.factor(") else hint
        raise DataError(f"Cannot read {code!r} in the formula. {hint or BACKTICKS}") from None


def _calls(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def names_in(tree: ast.AST) -> tuple[list[str], list[str], list[str]]:
    """Return the names that code reads, the names that it calls, and its Q() columns."""
    nodes, calls = list(ast.walk(tree)), _calls(tree)
    called = [call.func for call in calls if isinstance(call.func, ast.Name)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    quoted = [
        str(call.args[0].value)
        for call in calls
        if _callee(call) == "Q" and call.args and isinstance(call.args[0], ast.Constant)
    ]
    read = [node.id for node in names if node not in called and node.id not in bound]
    return read, [node.id for node in called], quoted


def operands(code: str) -> set[str]:
    """Return the names that stand alone or in arithmetic, and so cannot be look-up tables."""
    tree = tree_of(code)
    parents = [node for node in ast.walk(tree) if isinstance(node, ast.BinOp | ast.Compare)]
    children = [tree, *(child for node in parents for child in ast.iter_child_nodes(node))]
    return {node.id for node in children if isinstance(node, ast.Name)}


def dotted_names(code: str) -> list[str]:
    return [ast.unparse(n) for n in ast.walk(tree_of(code)) if isinstance(n, ast.Attribute)]


def gaps_handled(code: str) -> set[str]:
    """Return the columns whose missing values the code itself deals with."""
    handled: set[str] = set()
    for call in _calls(tree_of(code)):
        chooses = _callee(call) in ("where", "mask")
        if any(_callee(inner) in _GAP_HANDLERS for inner in (_calls(call) if chooses else [call])):
            read, _, quoted = names_in(call)
            handled.update(read, quoted)
    return handled


def outer_arguments(code: str) -> list[str]:
    tree = tree_of(code)
    return [ast.unparse(node) for node in tree.args] if isinstance(tree, ast.Call) else []


def spline_width(code: str, constants: dict[str, Any]) -> int:
    """Return the columns that the splines in `code` ask for, as far as the text shows."""

    def width(node: ast.AST) -> int:
        inner = [width(child) for child in ast.iter_child_nodes(node)]
        if isinstance(node, ast.Call) and _callee(node) == "te":
            return prod(inner)
        if isinstance(node, ast.Call) and _callee(node) in ("bs", "cr", "cc"):
            for df in [*node.args[1:2], *(k.value for k in node.keywords if k.arg == "df")]:
                value = getattr(df, "value", constants.get(getattr(df, "id", "")))
                inner += [value] if isinstance(value, int) else []
        return max([1, *inner])

    return width(tree_of(code))


def _check_operators(code: str) -> None:
    """Refuse R's ^ and |, which on whole numbers Python takes for operations on bits."""
    tree = tree_of(code)
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.BinOp)):
        sides = node.left, node.right
        logical = any(isinstance(side, ast.Compare) for side in sides)
        if isinstance(node.op, ast.BitXor) and not logical:
            raise DataError(f"In {code}, ^ is not a power. Write ** inside I(), as in I(x**2).")
        if isinstance(node.op, ast.BitOr) and node is tree and not logical:
            raise DataError(
                f"The formula has {code}, but there are no random or absorbed effects. Use "
                "C(group) for fixed effects, or cov_type='cluster'; for a logical or, I(a | b)."
            )


def _nodes(node: Any) -> Iterator[Any]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += node.args


def _codes(node: Any) -> list[str]:
    return [leaf.token.extra for leaf in _nodes(node) if leaf.type == "PYTHON_EXPR"]


def _exponent(node: Any) -> int:
    power = node.args[1]
    return int(power.token.extra) if power.type == "NUMBER" and power.token.extra.isdigit() else 1


def _most_terms(node: Any) -> int:
    sizes = [_most_terms(child) for child in node.args]
    if len(sizes) < 2:
        return sum(sizes) or 1
    first, second = sizes
    if node.type == "**":
        order = min(_exponent(node), first, MAX_ORDER)
        return sum(comb(first, size) for size in range(1, order + 1))
    crossed = {"*": first + second + first * second, ":": first * second, "-": first}
    return crossed.get(node.type, first + second)


def _highest_order(node: Any) -> int:
    orders = [_highest_order(child) for child in node.args]
    if node.type in ("*", ":", "/"):
        return min(sum(orders), len(set(_codes(node))))
    if node.type == "**":
        return min(orders[0] * _exponent(node), len(set(_codes(node))))
    return max([int(node.type == "PYTHON_EXPR"), *orders])


def check_formula(tree: Any, text: str) -> None:
    """Check patsy's parse tree, before its terms are expanded."""
    if len(tree.args) < 2:
        return  # it has no response, which is said first
    if any(n.type in ("-", "*", "/") for n in _nodes(tree.args[0])):
        raise DataError(
            f"Arithmetic in the response of {text!r} needs I(), as in 'k + I(n - k) ~ x' for k "
            f"successes in n trials. {BACKTICKS}"
        )
    for node in _nodes(tree):
        if node.type == "PYTHON_EXPR":
            _check_operators(node.token.extra)
        if len(node.args) != 2 or node.type not in ("**", "*", ":", "-"):
            continue
        first, second = map(_codes, node.args)
        if len(first) == 1 and (node.type == "**" or (node.type != "-" and first == second)):
            raise DataError(
                f"A formula reads {first[0]} crossed with itself as plain {first[0]}. For a "
                f"power, write I({first[0]}**2)."
            )
        if node.type == "-" and (absent := [code for code in second if code not in first]):
            raise DataError(
                f"The formula removes {absent[0]}, which is not among its terms. For a "
                f"difference, write I(a - b). {BACKTICKS}"
            )
    if (order := _highest_order(tree.args[1])) > MAX_ORDER:
        raise DataError(
            f"The formula {text!r} crosses {order} variables in one term, and the limit is "
            f"{MAX_ORDER}. For interactions of pairs only, write (a + b + c)**2."
        )
    # The count is an upper bound, so leave the close cases to the count of columns.
    if (terms := _most_terms(tree.args[-1])) > 2 * MAX_COLUMNS:
        raise DataError(
            f"The formula {text!r} expands to about {terms:,} terms, and the limit is "
            f"{MAX_COLUMNS:,} columns."
        )


def with_quotes(text: str) -> str:
    """Put the formula on one line, with Q() in place of backticks."""
    return re.sub(r"`([^`]+)`", lambda match: f"Q({match[1]!r})", " ".join(text.splitlines()))
