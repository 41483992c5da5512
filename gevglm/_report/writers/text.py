"""Strings that read differently in some format. All other text is the same in every one."""


class Latex(str):
    r"""A label, title or note that LaTeX output takes as it is written.

    Parameters
    ----------
    source : str
        Goes into LaTeX unescaped.
    text : str, optional
        What the other formats and the plots show; by default, `source`.

    Examples
    --------
    >>> import gevglm
    >>> fits = gevglm.compare("woodrat ~ year", gevglm.datasets.load_portal(), xi=0)
    >>> table = fits.summary(labels={"year": gevglm.Latex(r"$t_{0}$", "t0")})
    >>> "$t_{0}$" in table.as_latex(), "t0" in table.as_text()
    (True, True)
    """

    source: str

    def __new__(cls, source: str, text: str | None = None) -> "Latex":
        label = super().__new__(cls, source if text is None else text)
        label.source = source
        return label


class Advised(str):
    """A note with advice on what to type. Paper shows `message` alone."""

    message: str
    advice: str

    def __new__(cls, message: str, advice: str = "") -> "Advised":
        note = super().__new__(cls, f"{message} {advice}".strip())
        note.message, note.advice = message, advice
        return note
