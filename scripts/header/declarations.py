"""Reads a public header as a list of commented declarations. It knows this project's style, not all of C."""

import re
from dataclasses import dataclass
from pathlib import Path

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
HEADING = re.compile(r"/\* -+ (.*?) -+ \*/")
EXPORT_MARK = re.compile(r"\b[A-Z_]+_API ")


@dataclass
class Declaration:
    section: str
    comment: str
    code: str

    @property
    def bare(self) -> str:
        """The code on one line, without comments."""
        return " ".join(COMMENT.sub("", self.code).split())

    @property
    def function(self) -> str | None:
        match = re.fullmatch(r"(?!typedef)[\w *]+?(\w+)\(.*\);", self.bare)
        return match[1] if match else None

    @property
    def struct(self) -> str | None:
        match = re.match(r"struct (\w+) \{", self.bare)
        return match[1] if match else None

    @property
    def tag(self) -> str | None:
        """The name of the struct or enum that this defines."""
        match = re.match(r"(?:struct|enum) (\w+) \{", self.bare)
        return match[1] if match else None

    @property
    def members(self) -> list[str]:
        """A struct's fields or an enum's constants, as they are declared."""
        body = self.bare.partition("{")[2].rpartition("}")[0]
        return [member.strip() for member in body.split(";" if self.struct else ",") if member.strip()]

    @property
    def constants(self) -> list[str]:
        if self.bare.startswith("enum"):
            return [member.split()[0] for member in self.members]
        return re.findall(r"#define (\w+) ", self.bare)


@dataclass
class Header:
    name: str
    preamble: str
    declarations: list[Declaration]

    @property
    def functions(self) -> dict[str, Declaration]:
        return {each.function: each for each in self.declarations if each.function}


def comment_text(comment: str) -> str:
    return "\n".join(re.sub(r"^ ?\* ?", "", line) for line in comment[2:-2].splitlines()).strip()


def unmarked(code: str) -> str:
    """Drops the export mark, and keeps continued lines aligned."""
    mark = EXPORT_MARK.match(code)
    return code[mark.end():].replace("\n" + " " * mark.end(), "\n") if mark else code


def read_header(path: Path) -> Header:
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    preamble = COMMENT.match(text)
    if not preamble:
        raise ValueError(f"{path} does not start with a comment")
    # What is left once the guard, the includes and the export mark's definition are gone is the interface.
    plumbing = r"^#(ifndef.*|endif.*|include.*|define \w+_H|define \w+_API .*)$"
    text = re.sub(plumbing, "", text[preamble.end():], flags=re.MULTILINE)

    declarations = []
    section = comment = code = ""
    for line in text.splitlines():
        if not code and (heading := HEADING.fullmatch(line)):
            section = heading[1]
        elif not code and (line.startswith("/*") or (comment and not comment.endswith("*/\n"))):
            comment += line + "\n"
        elif code or line:
            code += line + "\n"
            bare = COMMENT.sub("", code).strip()
            if bare.startswith("#") or (bare.endswith(";") and bare.count("{") == bare.count("}")):
                declarations.append(Declaration(section, comment_text(comment.strip()), unmarked(code.strip())))
                comment = code = ""
    if code:
        raise ValueError(f"{path} ends inside a declaration: {code}")
    return Header(path.name, comment_text(preamble[0]), declarations)
