"""Turn a statement in LaTeX, Markdown, HTML or plain text into one plain form, and find its part about the input.

In that form, mathematics that the statement marked is between `$` signs, quoted text is between `“` and `”`, and each
operator has one spelling.
"""

# The characters that look like others are the ones to be replaced.
# ruff: noqa: RUF001

import html
import re

# Statements are a few thousand characters long.
MAX_CHARACTERS = 40_000

_HEADINGS = "input|output|constraints?|limits?|restrictions?|examples?|samples?|notes?|scoring|subtasks?|explanation"
_HEADING = re.compile(
    rf"^[ \t#*=_—-]*(?:the )?({_HEADINGS})(?: (?:format|specification|description|data|section|input|output)s?)?"
    r"(?: ?#?\d+)?[ \t*=_—-]*(?:$|:[* \t]*)",
    re.IGNORECASE | re.MULTILINE,
)
_ABOUT_BOUNDS = ("constraint", "limit", "restriction")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_COMMAND_END = r"(?![a-zA-Z])"

_LATEX_LAYOUT = (
    (r"(?<!\\)%.*", ""),
    (r"(?s)\\begin\{(figure|wrapfigure|tikzpicture)\*?\}.{0,5000}?\\end\{\1\*?\}", ""),
    (r"\\(?:sub)*section\*?\{([^{}]*)\}", r"\n\n\1\n\n"),
    (r"\\begin\{(Input|Output)\}", r"\n\n\1\n\n"),
    (r"\\(Input|Output)File\b", r"\n\n\1\n\n"),
    (r"\\item\b", "\n\n"),
)
_REPLACEMENTS = (
    (r"<sup>(.{1,20}?)</sup>", r"^{\1}"),
    (r"<sub>(.{1,20}?)</sub>", r"_{\1}"),
    (r"</?var>|\$+|\\[()\[\]]", "$"),
    (r"</?(?:p|li|ul|ol|h\d|br|div|pre)\b[^<>]{0,200}>", "\n\n"),
    (r"</?(?:b|i|em|strong|span|code|tt)>|<span [^<>]{0,200}>", ""),
    (r"(?m)^[ \t]*[-*•][ \t]+(?=\S)", "\n\n"),
    # Quoted text.
    (r"\\verb(.)(.{1,60}?)\1", r"“\2”"),
    (r"(?:``?|['\"‘“])?\$?\\(?:texttt|mathtt|t)\{((?:\\.|[^{}\\]){1,60})\}\$?(?:''?|[\"’”])?", r"“\1”"),
    (r"\{\\tt ([^{}]{1,60})\}", r"“\1”"),
    (r"`([^`\n]{0,60}(?:<=|>=|[≤≥<])[^`\n]{1,60})`", r"$\1$"),
    (r"(?<!\w)(?:``?|['\"‘«])([^\s`'\"‘’«»“”][^\n`'\"‘’«»“”]{0,40}?)(?:''?|[`\"’»])(?!\w)", r"“\1”"),
    # A kind of query, such as "1 l r", holds names.
    (r"“\$?([^\s$”]{1,10})\$?((?:\\? \$?[a-z](?:_\{?\w\}?)?\$?){1,5})”", r"“\1”\2"),
    (r"\\([#&%_])", r"\1"),
    (r"\\['\"`^](?=\{?[a-zA-Z])", ""),
    # Numbers.
    (r"(?<=\d)(?:\\[,;! ]|\{,\}|\\thinspace ?|~)\s?(?=\d{3}(?!\d))", ""),
    (r"\\[,;:! ]|~|\\q?quad\b|\\\\", " "),
    (r"(?<![\w.^])(\d{1,3})((?:[, ]\d{3})+)(?![\d.]\d|\d)", lambda found: found[1] + re.sub(r"\D", "", found[2])),
    (r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda found: f"^{{{found[0].translate(_SUPERSCRIPTS)}}}"),
    (r"(?<=\d) ?\*\* ?(?=\d)", "^"),
    (r"\*\*", ""),
    (r"(?<![\w*])\*([A-Za-z]\w{0,8})\*(?![\w*])", r"$\1$"),
    (r"(?<=\d) ?x ?(?=10\^)", "*"),
    # Operators.
    (rf"\\le(?:q|qslant|qq)?{_COMMAND_END}|[≤≦⩽]|=<", "<="),
    (rf"\\ge(?:q|qslant|qq)?{_COMMAND_END}|[≥≧⩾]", ">="),
    (rf"\\neq?{_COMMAND_END}|\\not ?=|≠", "!="),
    (rf"\\lt{_COMMAND_END}", "<"),
    (rf"\\gt{_COMMAND_END}", ">"),
    (rf"\\[lc]?dots[bc]?{_COMMAND_END}|\\vdots|\.\.\.+|\. \. \.|⋯", "…"),
    (rf"\\(?:cdot|times){_COMMAND_END}|[·×⋅∗]", "*"),
    (r"−|(?<=\d)–(?=\d)", "-"),
    (r"--+|–", "—"),
    (rf"\\[lr]?vert{_COMMAND_END}|\\mid{_COMMAND_END}", "|"),
    (r"\\[dt]?frac\{([^{}]{1,40})\}\{([^{}]{1,40})\}", r"((\1)/(\2))"),
    (r"\\binom\{([^{}]{1,20})\}\{2\}", r"((\1)*((\1)-1)/2)"),
    (r"(?:\\sum(?:\\limits)?|[∑Σ])(?:[_^](?:\{[^{}]{0,40}\}|\w))*", r"$ sum of $"),
    (r"\\lfloor", "("),
    (r"\\rfloor", ")"),
    (rf"\\(?:left|right|big|Big|displaystyle|noindent){_COMMAND_END}", ""),
    (r"\\(?:emph|text\w*|math\w+|operatorname|mbox)\{([^{}]{0,300})\}", r"\1"),
    (r"\\(?:begin|end)\{\w{1,30}\*?\}", " "),
    (r"\\([{}])", r"\1"),
    (r"\\(?=[a-zA-Z])", ""),
    # "The i-th line" names no value.
    (r"\$\w{1,3}\$[-:']?(?:th|st|nd)\b|\b[a-z][-:']th\b|\$\w\^\{?(?:th)\}?\$", "each"),
)


def plain_form(statement: str) -> str:
    text = statement[:MAX_CHARACTERS].replace("\r\n", "\n")
    if re.search(r"\\(section|problemname|begin\{(Input|problem))", text):
        for pattern, replacement in _LATEX_LAYOUT:
            text = re.sub(pattern, replacement, text)
    text = re.sub(r"[^\S\n]", " ", html.unescape(text))
    for pattern, change in _REPLACEMENTS:
        text = re.sub(pattern, change, text)
    return text


def part_about_input(text: str) -> str:
    """The section on the input and then any on the bounds. A statement with neither gives all before its samples."""
    headings = list(_HEADING.finditer(text))
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    sections = [(heading[1].lower(), text[heading.end() : end]) for heading, end in zip(headings, ends, strict=False)]
    samples_at = next((at for at, (title, _) in enumerate(sections) if title.startswith(("example", "sample"))), None)
    about_input = [body for title, body in sections[:samples_at] if title == "input"][:1]
    about_bounds = [body for title, body in sections if title.startswith(_ABOUT_BOUNDS)]
    if not about_input:
        about_input = [text[: headings[0].start()] if headings else text]
    return "\n\n".join([*about_input, *about_bounds])
