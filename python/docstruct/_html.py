"""Markup for notebooks, in which users' text stays text."""

import html


def element(tag: str, text: object, style: str = "") -> str:
    """The class keeps Jupyter from reading the text between two dollar signs as TeX."""
    escaped = html.escape(str(text))
    return f'<{tag} class="tex2jax_ignore mathjax_ignore" style="{style}">{escaped}</{tag}>'
