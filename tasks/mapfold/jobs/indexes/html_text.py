"""Extracts the text that a browser shows of an HTML page."""

import re

from mapfold.inputs.signatures import TEXT_SIGNATURES

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
HIDDEN_SELECTOR = (
    "script, style, template, noscript, noembed, noframes, iframe, body [hidden], "
    'body [style*="display:none" i], body [style*="display: none" i]'
)
BREAK_SELECTOR = (
    "address, article, aside, blockquote, br, button, caption, center, dd, details, dialog, div, dl, dt, fieldset, "
    "figcaption, figure, footer, form, h1, h2, h3, h4, h5, h6, header, hr, img, input, label, legend, li, main, menu, "
    "nav, ol, option, p, pre, rt, section, summary, table, td, text, textarea, th, title, tr, ul"
)
"""The elements that separate words. An inline one does not, as in `<b>T</b>ea`."""


def is_html(suffix: str, content: memoryview) -> bool:
    return suffix in HTML_SUFFIXES or bool(re.match(TEXT_SIGNATURES["HTML"].encode(), content[:1000]))


def extract_visible_text(html: str) -> str:
    """Return the title and the body."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    for node in page.css(HIDDEN_SELECTOR):
        node.decompose(recursive=False)
    for node in page.css(BREAK_SELECTOR):
        node.insert_before("\n")
        node.insert_after("\n")
    return page.root.text().replace("\xad", "") if page.root else ""
