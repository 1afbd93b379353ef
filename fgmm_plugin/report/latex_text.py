"""Any text as ASCII that LaTeX prints as that text, with any engine and no package."""

import re
import unicodedata

# fmt: off
SYMBOLS = {
    "\\": r"\textbackslash{}", "{": r"\{", "}": r"\}", "$": r"\$", "&": r"\&", "#": r"\#", "%": r"\%", "_": r"\_",
    "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "<": r"\textless{}", ">": r"\textgreater{}",
    "|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as part of the \\ before it.
    "[": "{[}", "]": "{]}", "*": "{*}",
    "ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "ø": r"\o{}", "Ø": r"\O{}",
    "ł": r"\l{}", "Ł": r"\L{}", "\u0131": r"\i{}", "\u2013": "{--}", "—": "{---}", "\u2018": "{`}", "\u2019": "{'}",
    "“": "{``}", "”": "{''}", "\u00d7": r"$\times$", "±": r"$\pm$", "\u2212": "$-$", "°": r"$^\circ$",
    "≤": r"$\leq$", "≥": r"$\geq$", "→": r"$\rightarrow$", "λ": r"$\lambda$", "Λ": r"$\Lambda$",
}
ACCENTS = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u", "\u0307": ".",
    "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0323": "d", "\u0327": "c",
}
# fmt: on
# Those whose Unicode names are LaTeX's.
GREEK = "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
# A name can be a path, and TeX cannot measure a very wide box.
MAX_WORD = 120


def escape(text: str) -> str:
    """A character that LaTeX's own fonts lack is written as its code, such as [U+674E]."""
    words = [word if len(word) <= MAX_WORD else "..." + word[-MAX_WORD:] for word in text.split()]
    escaped = "".join(map(_character, unicodedata.normalize("NFC", " ".join(words))))
    # Two hyphens, commas or apostrophes would join into another sign.
    return re.sub(r"(?<!\{)(?<!\{-)([-,'])(?=\1)", r"\1{}", escaped)


def _character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    if character in GREEK:
        name = unicodedata.name(character).split()[-1]
        return rf"$\{name.capitalize() if character.isupper() else name.lower()}$"
    letter, *accents = list(unicodedata.normalize("NFKD", character))
    if accents and letter.isascii() and letter.isalpha() and all(accent in ACCENTS for accent in accents):
        for accent in accents:
            letter = rf"\{ACCENTS[accent]}{{{letter}}}"
        return letter
    plain = unicodedata.normalize("NFKC", character)  # such as a ligature, or the micro sign
    if plain != character:
        return "".join(map(_character, plain))
    return f"{{[}}U+{ord(character):04X}{{]}}"
