"""Write a vignette's Markdown page while the vignette runs.

The page shows the code that ran and what it printed, so the two cannot drift apart.
"""

import argparse
import ast
import contextlib
import inspect
import io
import os
import re
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _block_source(path: str, line: int) -> str:
    """Return the body of the ``with`` statement on a line, comments included."""
    source = Path(path).read_text(encoding="utf-8")
    block = next(
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.With) and node.lineno == line
    )
    return textwrap.dedent("\n".join(source.splitlines()[line : block.end_lineno]))


def _cell(value: object) -> str:
    # Code spans take their text literally, but a bar ends a cell even there.
    pieces = re.split(r"(`[^`]*`)", " ".join(str(value).split()))
    pieces[::2] = [re.sub(r"([*<$])", r"\\\1", piece) for piece in pieces[::2]]
    return "".join(pieces).replace("|", r"\|")


class Page:
    """The page of the script at `script`, which takes ``--quick`` and ``--out DIR``."""

    def __init__(self, script: str) -> None:
        self._script = Path(script).resolve()
        parser = argparse.ArgumentParser(description=f"Write {self._script.stem}.md.")
        parser.add_argument("--quick", action="store_true", help="do a reduced run")
        parser.add_argument("--out", type=Path, metavar="DIR", help="where to write the page")
        arguments = parser.parse_args()
        self.quick: bool = arguments.quick
        home = self._script.parent
        home = home / "results" if home.name == "studies" else home
        folder = arguments.out or (tempfile.mkdtemp(prefix="gevglm-") if self.quick else home)
        self.folder = Path(folder).resolve()
        self._blocks: list[str] = []
        os.environ.setdefault("MPLBACKEND", "agg")

    def data(self, name: str) -> Path | None:
        """Return the path of a file under ``GEVGLM_DATA``, or say that it is not there."""
        folder = os.environ.get("GEVGLM_DATA")
        if folder and (path := Path(folder, name).resolve()).exists():
            return path
        print(f"Skipping a section: {name} is not in a folder named by GEVGLM_DATA.")
        return None

    def text(self, markdown: str) -> None:
        """Add Markdown, less the indentation of the string that holds it."""
        self._blocks.append(inspect.cleandoc(markdown).strip())

    def table(self, frame: pd.DataFrame) -> None:
        """Add a frame of strings. Its index is shown unless it is unnamed whole numbers."""
        if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(names=[name or "" for name in frame.index.names])
        numeric = re.compile(r"[-−+(\[<]*(\d|inf|∞).*|")
        rules = [
            "---:" if all(numeric.fullmatch(str(cell)) for cell in column) else "---"
            for _, column in frame.items()
        ]
        rows = [map(_cell, frame.columns), rules, *(map(_cell, row) for row in frame.to_numpy())]
        self._blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))

    def figure(self, fig: "Figure", name: str, caption: str) -> None:
        """Save a figure as ``figures/<name>.png``, show it and close it."""
        from matplotlib import pyplot
        from PIL import Image

        path = self.folder / "figures" / f"{name.removesuffix('.png')}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        buffer = io.BytesIO()
        fig.savefig(buffer, format="png", dpi=110, bbox_inches="tight")
        pyplot.close(fig)
        # A palette makes the file a third of the size.
        image = Image.open(buffer).convert("RGB")
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
        caption = " ".join(caption.split())
        alt = re.sub(r"[\[\]]", "", caption.partition(". ")[0])
        self._blocks.append(f"![{alt}](figures/{path.name})\n\n*{caption}*")

    def check(self, holds: object) -> None:
        """Stop a full run if the numbers no longer bear out a sentence of the page."""
        if not holds and not self.quick:
            raise AssertionError("The results have changed: rewrite the text that follows.")

    def code(self) -> contextlib.AbstractContextManager[None]:
        """Copy the source of a ``with`` block into the page, then what it prints or warns of."""
        caller = inspect.stack(0)[1]
        return self._recorded(_block_source(caller.filename, caller.lineno))

    @contextlib.contextmanager
    def _recorded(self, source: str) -> Iterator[None]:
        output = io.StringIO()

        def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
            for line in f"{category.__name__}: {message}".splitlines():
                print(textwrap.fill(line, 100, subsequent_indent="  "), file=output)

        self._blocks.append(f"```python\n{source}\n```")
        wide = pd.option_context("display.width", 100, "display.max_columns", 30)
        with contextlib.redirect_stdout(output), warnings.catch_warnings(), wide:
            warnings.showwarning = show
            yield
        if printed := "\n".join(map(str.rstrip, output.getvalue().splitlines())).strip("\n"):
            self._blocks.append(f"```text\n{printed}\n```")

    def save(self) -> Path:
        """Write the page and return its path."""
        reduced = " --quick" if self.quick else ""
        script = self._script.relative_to(Path(__file__).resolve().parents[1]).as_posix()
        footer = f"---\n\nWritten by `python {script}{reduced}`."
        path = self.folder / f"{self._script.stem}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n\n".join([*self._blocks, footer]) + "\n", encoding="utf-8")
        print(f"Wrote {path}")
        return path
