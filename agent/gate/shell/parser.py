"""From a command line to `syntax`, by way of tree-sitter-bash."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from .findings import UNREADABLE
from .lexer import Lexer, LineBreakError
from .source import Allowance, Source
from .syntax import (
    Branches,
    Chain,
    Computed,
    Function,
    Group,
    Loop,
    NotUnderstoodError,
    Pipeline,
    Redirect,
    Simple,
    Statement,
    Text,
    Unclear,
    Variable,
    Word,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_DEEPEST = 30
_MOST_ROUGH_COMMANDS = 10_000
_MOST_ROUGH_WORDS = 10_000
# The grammar groups these wrongly around redirects, so they are flattened and grouped anew.
_FLATTENED = {"list", "pipeline", "redirected_statement", "negated_command"}
_SIMPLE = {
    "command",
    "declaration_command",
    "unset_command",
    "variable_assignment",
    "variable_assignments",
    "file_redirect",
}
_OPERATORS = {"&&", "||", "|", "|&", "&", ";", "!"}
_BLOCKS = {"do_group", "elif_clause", "else_clause", "case_item"}
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "coproc"}


def parse(text: str, allowance: Allowance, depth: int = 0) -> Statement:
    """Never raises: what cannot be parsed comes back as `Unclear`, with a rough reading of it."""
    source = Source(text, allowance)
    try:
        if "\0" in text:
            raise NotUnderstoodError
        source.cut_heredocs()
        while True:
            try:
                return _Reader(source, allowance, depth).script()
            except LineBreakError as line_break:
                source.end_command_at(line_break.position)
    except (NotUnderstoodError, RecursionError):
        return read_roughly(text)


def read_roughly(text: str) -> Statement:
    """Anything between two operators is taken for a command, so that deny rules still hold."""
    commands: list[Statement] = [Unclear(UNREADABLE)]
    lines = dict.fromkeys(re.split(r"[;&|\n()`]|[{}](?!\S)", re.sub(r"""\\\n|['"\\]""", "", text)))
    for line in islice(lines, _MOST_ROUGH_COMMANDS):
        redirect = re.compile(r"\d?([<>])[<>]*\s*([^\s<>]*)")
        redirects = [
            Redirect(op, (Text(to, False),)) for op, to in dict.fromkeys(redirect.findall(line))
        ]
        words = redirect.sub(" ", line).split()[:_MOST_ROUGH_WORDS]
        start = next((n for n, w in enumerate(words) if w not in _KEYWORDS and "=" not in w), 0)
        commands.append(Simple(tuple((Text(w, False),) for w in words[start:]), tuple(redirects)))
    return Chain(tuple((";", command) for command in commands))


@dataclass(slots=True)
class _Item:
    """A command, and where the redirects after it end."""

    node: "Node"
    end: int


class _Reader:
    def __init__(self, source: Source, allowance: Allowance, depth: int) -> None:
        self.text = source.text
        self._source = source
        self._allowance = allowance
        self._depth = depth
        self._root: Node | None = None
        self._unread_heredocs = set(source.heredocs)

    def script(self) -> Statement:
        self._root = self._source.tree()
        if self._root.has_error:
            raise NotUnderstoodError
        script = self._sequence(self._root.children)
        if self._unread_heredocs:
            raise NotUnderstoodError
        return script

    def parse_inner(self, text: str) -> Statement:
        if self._depth > _DEEPEST:
            raise NotUnderstoodError
        return parse(text, self._allowance, self._depth + 1)

    def substitution_at(self, start: int) -> tuple[Statement, int]:
        node = self._root and self._root.descendant_for_byte_range(start, start + 3)
        if node and node.start_byte == start and node.type.endswith("_substitution"):
            return self._sequence(node.children), node.end_byte
        depth = 0
        for token in re.compile(r"""(?s)\\.|'[^']*'|[()]""").finditer(self.text, start):
            depth += (token[0] == "(") - (token[0] == ")")
            if depth == 0:
                return self.parse_inner(self.text[start + 2 : token.start()]), token.end()
        raise NotUnderstoodError

    def heredoc_at(self, start: int) -> tuple[Word, int]:
        heredoc = self._source.heredocs.get(start)
        if heredoc is None:
            raise NotUnderstoodError
        self._unread_heredocs.discard(start)
        if not heredoc.expands:
            return (Text(heredoc.body, quoted=True),), heredoc.delimiter_end
        body = _Reader(Source(heredoc.body, self._allowance), self._allowance, self._depth + 1)
        return Lexer(body, 0, len(heredoc.body)).loose_text(), heredoc.delimiter_end

    def _sequence(self, nodes: Sequence["Node"]) -> Statement:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise NotUnderstoodError
        lists: list[list[tuple[str, list[Statement]]]] = []
        in_background: set[int] = set()
        operator, negated = ";", False
        for item in _flatten(nodes):
            if item == "!":
                negated = True
            elif isinstance(item, str):
                operator = item
                if item == "&":
                    in_background.add(len(lists) - 1)
            else:
                statement = self._statement(item)
                statement = Branches((statement,)) if negated else statement
                if operator in ("|", "|&") and lists:
                    lists[-1][-1][1].append(statement)
                elif operator in ("&&", "||") and lists:
                    lists[-1].append((operator, [statement]))
                else:
                    lists.append([(";", [statement])])
                operator, negated = ";", False
        self._depth -= 1
        links: list[tuple[str, Statement]] = []
        for number, pipelines in enumerate(lists):
            chain = [(op, s[0] if len(s) == 1 else Pipeline(tuple(s))) for op, s in pipelines]
            if number in in_background:
                links.append((";", Group(Chain(tuple(chain)), isolated=True)))
            else:
                links += chain
        return links[0][1] if len(links) == 1 else Chain(tuple(links))

    def _statement(self, item: _Item) -> Statement:
        node = item.node
        if node.type in _SIMPLE:
            return Lexer(self, node.start_byte, item.end).command()
        compound = self._compound(node)
        if item.end == node.end_byte:
            return compound
        after = Lexer(self, node.end_byte, item.end).command(assigns=False)
        if after.words:
            raise NotUnderstoodError
        return Group(compound, after.redirects)

    def _compound(self, node: "Node") -> Statement:
        children = node.children
        match node.type:
            case "subshell":
                return Group(self._sequence(children), isolated=True)
            case "compound_statement" if children[0].type == "((":
                return self._expansions(node.start_byte, node.end_byte, evaluates=True)
            case "compound_statement" | "do_group":
                return self._sequence(children)
            case "test_command":
                return self._test(node)
            case "if_statement" | "elif_clause" | "else_clause":
                own = [child for child in children if child.type not in _BLOCKS]
                then = next((n for n, child in enumerate(own) if child.type == "then"), 0)
                clauses = [self._compound(child) for child in children if child.type in _BLOCKS]
                return Branches((self._sequence(own[:then]), self._sequence(own[then:]), *clauses))
            case "case_statement":
                subject = self._expansions(children[1].start_byte, children[1].end_byte)
                cases = [self._case(child) for child in children if child.type == "case_item"]
                return Branches((subject, *cases))
            case "while_statement":
                return Loop(self._sequence(children))
            case "c_style_for_statement":
                head = self._expansions(node.start_byte, children[-1].start_byte, evaluates=True)
                return Loop(Chain(((";", head), (";", self._sequence(children[-1:])))))
            case "for_statement":
                listed = node.children_by_field_name("value")
                values: tuple[Word, ...] = ((Variable("@", quoted=True),),)
                if listed:
                    lexer = Lexer(self, listed[0].start_byte, listed[-1].end_byte)
                    values = lexer.command(assigns=False).words
                return Loop(self._sequence(children[-1:]), self._text_of(children[1]), values)
            case "function_definition":
                name, *body = (child for child in children if child.is_named)
                return Function(self._text_of(name), self._sequence(body))
            case _:
                raise NotUnderstoodError

    def _case(self, node: "Node") -> Statement:
        children = node.children
        split = next(n for n, child in enumerate(children) if child.type == ")")
        patterns = self._expansions(node.start_byte, children[split].start_byte)
        return Chain(((";", patterns), (";", self._sequence(children[split:]))))

    def _test(self, node: "Node") -> Statement:
        arithmetic = re.search(r"\s-(eq|ne|lt|le|gt|ge|v|R)\s|[<>]\(", self._text_of(node))
        if node.children[0].type == "[":
            return Lexer(self, node.start_byte, node.end_byte).command()
        return self._expansions(node.start_byte, node.end_byte, evaluates=bool(arithmetic))

    def _expansions(self, start: int, end: int, *, evaluates: bool = False) -> Statement:
        """A construct that matters only for the substitutions in it."""
        word = (Computed(Lexer(self, start, end).expression(), evaluates),)
        return Simple(((Text(":", quoted=False),), word))

    def _text_of(self, node: "Node") -> str:
        return self.text[node.start_byte : node.end_byte]


def _flatten(nodes: Sequence["Node"]) -> Iterator[_Item | str]:
    waiting = [(node, False) for node in reversed(nodes)]
    last: _Item | None = None
    while waiting:
        node, follows_sibling = waiting.pop()
        if node.type in _FLATTENED:
            waiting += reversed([(child, n > 0) for n, child in enumerate(node.children)])
        elif node.type == "file_redirect" and follows_sibling and last:
            last.end = node.end_byte
        elif node.type in _OPERATORS or (node.is_named and node.type != "comment"):
            if last:
                yield last
            last = _Item(node, node.end_byte) if node.is_named else None
            if last is None:
                yield node.type
    if last:
        yield last
