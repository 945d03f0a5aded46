"""Writes docs/api.md from the docstrings of the names that `__all__` lists.

python docs/make_api.py
"""

import ast
import dataclasses
import functools
import inspect
import itertools
import re
import sys
import textwrap
from pathlib import Path

import tsnn_lab

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Every public name, after `import tsnn_lab as tl`. The [other pages](../README.md#documentation)
explain them by topic. `python docs/make_api.py` writes this one from the docstrings."""
SECTION = re.compile(r"(Args|Attributes|Returns|Raises):\n(.*)", re.DOTALL)
WIDTH = 100


def is_ours(thing):
    return thing.__module__.partition(".")[0] == tsnn_lab.__name__


def docstring(thing):
    """Its own, not one that it inherits or that `dataclass` made up."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if inspect.isclass(thing) and text.startswith(f"{thing.__name__}(") else text


def escaped(text):
    """Outside backticks, Markdown must not take `*` or `<` for its own."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or "\\" + found[0], text)


def markdown(text):
    """A docstring's paragraphs, lists of arguments and indented code."""
    for indented, group in itertools.groupby(text.split("\n\n"), lambda p: p.startswith("    ")):
        if indented:
            yield "```text\n" + textwrap.dedent("\n\n".join(group)) + "\n```"
            continue
        for paragraph in filter(None, group):
            section = SECTION.fullmatch(paragraph)
            if not section:
                yield escaped(paragraph)
                continue
            if section[1] != "Args":
                yield f"{section[1]}:"
            items = re.split(r"\n(?=\S)", textwrap.dedent(section[2]))
            named = (re.sub(r"^([\w*, ]+):", r"`\1`:", " ".join(item.split())) for item in items)
            yield "\n".join(f"- {escaped(item)}" for item in named)


def call(name, function):
    """The signature without annotations, and without the catch-all that reports misspelt names."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "misspelt") and not parameter.name.startswith("_")
    ]
    text = f"{name}{inspect.Signature(parameters)}"
    return "```text\n" + textwrap.fill(text, WIDTH, subsequent_indent="    ") + "\n```"


@functools.cache
def field_notes(owner):
    """The strings that follow a class's annotated attributes, which only its source holds."""
    body = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0].body
    return {
        field.target.id: note.value.value
        for field, note in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign)
        and not field.target.id.startswith("_")
        and isinstance(note, ast.Expr)
        and isinstance(note.value, ast.Constant)
    }


def members(classes):
    """The public methods and properties that these classes define. An earlier class overrides."""
    found = {}
    for owner in classes:
        for name, member in vars(owner).items():
            is_property = isinstance(member, property | functools.cached_property)
            if not name.startswith("_") and (is_property or inspect.isroutine(member)):
                found.setdefault(name, member if is_property else getattr(owner, name))
    return found


def describe_members(prefix, classes, shared=()):
    """An override of a method of the `shared` classes is left out, unless it says more."""
    routines = {n: m for n, m in members(classes).items() if inspect.isroutine(m)}
    notes = {}
    for owner in filter(dataclasses.is_dataclass, reversed(classes)):
        if noted := field_notes(owner):
            notes |= dict.fromkeys(inspect.get_annotations(owner), "") | noted
    notes |= {n: docstring(m) for n, m in members(classes).items() if n not in routines}
    if attributes := [(n, " ".join(note.split())) for n, note in notes.items() if n[0] != "_"]:
        yield "Attributes:"
        yield "\n".join(f"- `{n}`" + (note and f": {escaped(note)}") for n, note in attributes)
    for name, routine in routines.items():
        if not docstring(routine) and name in members(shared):
            continue
        yield f"#### {prefix}{name}"
        yield call(name, routine)
        yield from markdown(docstring(routine))


def shared_bases(classes):
    """The private classes whose methods or arguments several of these inherit, with their heirs."""
    heirs = {}
    for heir in classes:
        for base in filter(is_ours, heir.__mro__[1:]):
            if base not in classes and (members([base]) or "Args:" in docstring(base)):
                heirs.setdefault(base, []).append(heir)
    return {base: found for base, found in heirs.items() if len(found) > 1}


def link(title):
    return f"[{title}](#{title.lower().replace('.', '').replace(' ', '-')})"


def describe_class(name, cls, shared):
    yield f"### {name}"
    if issubclass(cls, BaseException):
        yield f"A subclass of {' and '.join(f'`{base.__name__}`' for base in cls.__bases__)}."
    elif inspect.isfunction(cls.__init__):
        yield call(cls.__name__, cls.__init__)
    yield from markdown(docstring(cls))
    bases = list(filter(is_ours, cls.__mro__))
    own, common = [b for b in bases if b not in shared], [b for b in bases if b in shared]
    yield from (f"See also {link(shared_title(base))}." for base in common)
    yield from describe_members(f"{cls.__name__}.", own, common)


def shared_title(base):
    return f"Every {base.__name__.strip('_').lower()}"


def describe_module(prefix, module):
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    modules = {name: things.pop(name) for name in list(things) if inspect.ismodule(things[name])}
    shared = shared_bases(list(filter(inspect.isclass, things.values())))
    yield f"## {prefix}"
    yield escaped(docstring(module).partition("\n\n")[0])
    yield ",\n".join(link(f"{prefix}.{name}") for name in [*things, *modules])
    for base, heirs in shared.items():
        yield f"### {shared_title(base)}"
        yield f"Shared by {', '.join(f'`{heir.__name__}`' for heir in heirs)}."
        if "Args:" in docstring(base):
            yield from markdown(docstring(base))
        yield from describe_members("", [base])
    for name, thing in things.items():
        if inspect.isclass(thing):
            yield from describe_class(f"{prefix}.{name}", thing, shared)
        else:
            yield from (f"### {prefix}.{name}", call(name, thing), *markdown(docstring(thing)))
    for name, inner in modules.items():
        yield from describe_module(f"{prefix}.{name}", inner)


def page():
    return "\n\n".join(filter(None, [INTRODUCTION, *describe_module("tl", tsnn_lab)])) + "\n"


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(__doc__)
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
