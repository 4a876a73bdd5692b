#!/usr/bin/env python3
"""Writes section 3 of the manual from a public header: an overview, and a page for each call.

Usage: manual.py HEADER LINK_FLAGS VERSION DIRECTORY
"""

import re
import sys
from pathlib import Path

from declarations import Declaration, Header, read_header

NAME = re.compile(r"\b(quire_\w+|QUIRE_\w+|O_[A-Z]+|SEEK_[A-Z]+|SIG[A-Z]+)\b|\\-E[A-Z0-9]+\b")


def escape(text: str) -> str:
    text = text.replace("\\", r"\e")
    text = re.sub(r"(?<!\w)-", r"\\-", text)
    return re.sub(r"^(?=[.'])", r"\\&", text, flags=re.MULTILINE)


def inline(text: str) -> str:
    text = NAME.sub(r"\\fB\g<0>\\fP", escape(text))
    return re.sub(r"`(\w+)`", r"\\fI\1\\fP", text)


def prose(comment: str) -> list[str]:
    """Turns a comment's paragraphs, bulleted lists and indented examples into roff."""
    out = []
    for paragraph in filter(None, comment.split("\n\n")):
        if paragraph.startswith("  "):
            out += [".PP", *example(paragraph)]
            continue
        lead, *bullets = re.split(r"^- ", paragraph, flags=re.MULTILINE)
        for macro, text in [(".PP", lead), *((r".IP \(bu 2", bullet) for bullet in bullets)]:
            if text:
                out += [macro, *(inline(line.strip()) for line in text.splitlines())]
    return out


def example(code: str) -> list[str]:
    return [".EX", escape(code), ".EE"]


def prototype(call: Declaration) -> str:
    """One parameter a line where one line would not fit a terminal."""
    if len(call.bare) <= 70:
        return call.bare
    return call.bare.replace(", ", ",\n" + " " * (call.bare.index("(") + 1))


def summary(comment: str) -> str:
    first = re.split(r"[.:;](?:\s|$)", " ".join(comment.split()))[0].replace("`", "")
    return escape(first[:1].lower() + first[1:])


def definition(declaration: Declaration) -> list[str]:
    return [".PP", *example(declaration.code), ".RS", *prose(declaration.comment)[1:], ".RE"]


def see_also(pages: list[str]) -> list[str]:
    return [".SH SEE ALSO", ",\n".join(".BR " + page.replace("(", " (") for page in pages)]


def opening(name: str, purpose: str, header: Header, link_flags: str) -> list[str]:
    return [
        ".SH NAME", rf"{name} \- {purpose}",
        ".SH SYNOPSIS", *example(f"#include <{header.name}>"), ".PP", f"Link with {escape(link_flags)}.",
    ]  # fmt: skip


def call_page(header: Header, name: str, link_flags: str) -> list[str]:
    call = header.functions[name]
    if not call.comment:
        raise ValueError(f"{name} has no comment to make its page from")
    words = set(re.findall(r"\w+", call.comment + " " + call.bare))
    used = [each for each in header.declarations if words & {each.tag, *each.constants}]
    related = [
        other
        for other, declaration in header.functions.items()
        if other != name and (other in words or (call.section and declaration.section == call.section))
    ]

    out = opening(name, summary(call.comment), header, link_flags)
    out += [".PP", *example(prototype(call)), ".SH DESCRIPTION", *prose(call.comment)]
    if used:
        out += [".SH TYPES AND CONSTANTS", *(line for each in used for line in definition(each))]
    out += [".SH NOTES", f".BR {Path(header.name).stem} (3)", "has the rules that hold for every call."]
    return out + see_also([f"{other}(3)" for other in (Path(header.name).stem, *related)])


def overview_page(header: Header, link_flags: str) -> list[str]:
    purpose = summary(re.sub(r"^\S+: ", "", header.preamble))
    out = opening(Path(header.name).stem, purpose, header, link_flags)
    out += [".SH DESCRIPTION", *prose(header.preamble)]
    section = None
    for each in header.declarations:
        if each.section != section:
            section = each.section
            out.append(f".SS {section or 'Basics'}")
        if each.function:
            out += [".TP", f".BR {each.function} (3)", summary(each.comment)]
        else:
            out += definition(each)
    return out + see_also(["quire(1)"])


def main() -> None:
    path, link_flags, version, directory = sys.argv[1:]
    header = read_header(Path(path))
    pages = {name: call_page(header, name, link_flags) for name in header.functions}
    pages[Path(path).stem] = overview_page(header, link_flags)

    Path(directory).mkdir(parents=True, exist_ok=True)
    for name, lines in pages.items():
        title = f'.TH {name.upper()} 3 "" "Quire {version}" "Quire Manual"\n.nh\n.ad l'
        text = "\n".join([title, *lines, ""])
        # A heading starts a paragraph by itself.
        text = re.sub(r"^(\.S[HS] .*\n)\.PP\n", r"\1", text, flags=re.MULTILINE)
        Path(directory, f"{name}.3").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
