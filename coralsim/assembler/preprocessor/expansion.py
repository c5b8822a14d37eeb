"""Macros, and their replacement as the C standard has it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.preprocessor.tokens import IDENTIFIER, Token, stringized, tokenize

MAX_EXPANSION_WORK = 1_000_000

_OPTIONAL, _PASTE = "__VA_OPT__", "##"
# What an empty argument leaves for ## to paste with.
_NOTHING = Token("")
# Variable arguments that were left out, which is not the same as empty.
_OMITTED: list[Token] = []


@dataclass(eq=False)
class Macro:
    name: str
    # None if it takes no parentheses. If it is variadic, the last takes all that remains.
    parameters: list[str] | None
    is_variadic: bool
    body: list[Token] | Callable[[], str]
    is_expanding: bool = False

    @property
    def definition(self) -> object:
        return self.parameters, self.is_variadic, self.body


def parse_macro(tokens: list[Token]) -> Macro:
    if not tokens or not IDENTIFIER.fullmatch(tokens[0].text) or tokens[0].text == "defined":
        raise Problem("#define needs a macro's name")
    name, *body = tokens
    parameters, is_variadic = None, False
    if body[:1] == [Token("(")]:
        texts = [token.text for token in body]
        end = texts.index(")") if ")" in texts else 0
        listed, body = texts[1:end], body[end + 1 :]
        if is_variadic := listed[-1:] == ["..."]:
            listed[-1:] = ["__VA_ARGS__"] * (len(listed) % 2)
        parameters = listed[::2]
        well_formed = all(map(IDENTIFIER.fullmatch, parameters)) and listed[1::2] == [","] * (len(parameters) - 1)
        if not (end and well_formed and len(set(parameters)) == len(parameters)):
            raise Problem(f"cannot read the parameters of the macro {name.text}", "(")
    if body and _PASTE in (body[0].text, body[-1].text):
        raise Problem("## needs a token on each side", _PASTE)
    return Macro(name.text, parameters, is_variadic, _spaced(body, False))


def _spaced(tokens: list[Token], follows_space: bool) -> list[Token]:
    return [token._replace(follows_space=follows_space) for token in tokens[:1]] + tokens[1:]


class Expander:
    def __init__(self) -> None:
        self.macros: dict[str, Macro] = {}
        self.work_left = MAX_EXPANSION_WORK

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0:
            raise Problem(f"the preprocessor's macros and includes expand to more than {MAX_EXPANSION_WORK:,} tokens")

    def expand(
        self, tokens: list[Token], more: Callable[[bool], list[Token]] = lambda _: [], in_condition: bool = False
    ) -> list[Token]:
        """`more` gives the next line, for a call that goes on there. Its argument is whether that has to begin one."""
        # A macro on this stack marks the end of its replacement.
        pending: list[Token | Macro] = list(reversed(tokens))
        done: list[Token] = []
        owes_space = False
        while pending:
            token = self._pop(pending)
            if token is None:
                continue
            if owes_space:
                token, owes_space = token._replace(follows_space=True), False
            macro = None if token.is_spent else self.macros.get(token.text)
            if macro is None or (in_condition and _is_tested(done)):
                done.append(token)
            elif macro.parameters is not None and not _call_follows(pending, more):
                done.append(token)
            else:
                replacement = self._replacement(macro, pending, more)
                self.spend(1 + sum(1 + len(each.text) // 4 for each in replacement))
                macro.is_expanding, owes_space = True, token.follows_space
                pending += [macro, *reversed(replacement)]
        return done

    def _pop(self, pending: list[Token | Macro]) -> Token | None:
        top = pending.pop()
        if isinstance(top, Macro):
            top.is_expanding = False
            return None
        named = self.macros.get(top.text)
        return top._replace(is_spent=True) if named and named.is_expanding else top

    def _replacement(
        self, macro: Macro, pending: list[Token | Macro], more: Callable[[bool], list[Token]]
    ) -> list[Token]:
        if callable(macro.body):
            return tokenize(macro.body())
        given = {} if macro.parameters is None else self._arguments(macro, macro.parameters, pending, more)
        replaced = self._substitute(macro, macro.body, given, cache(lambda name: self.expand(given[name])))
        kept, owes_space = [], False
        for token in replaced:
            owes_space |= token.follows_space
            if token.text:
                kept.append(token._replace(follows_space=owes_space))
                owes_space = False
        return kept

    def _arguments(
        self, macro: Macro, names: list[str], pending: list[Token | Macro], more: Callable[[bool], list[Token]]
    ) -> dict[str, list[Token]]:
        arguments: list[list[Token]] = []
        depth = 0
        while depth or not arguments:
            pending += reversed(more(False)) if not pending else ()
            if not pending:
                raise Problem(f"this call of the macro {macro.name} has no closing ')'", macro.name)
            if (token := self._pop(pending)) is None:
                continue
            self.spend(1)
            depth += (token.text == "(") - (token.text == ")")
            takes_rest = macro.is_variadic and len(arguments) == len(names)
            if not arguments or (token.text == "," and depth == 1 and not takes_rest):
                arguments.append([])
            elif depth:
                arguments[-1].append(token)
        if macro.is_variadic and (len(arguments) == len(names) - 1 or arguments == [[]]):
            return {**dict(zip(names, arguments, strict=False)), names[-1]: _OMITTED}
        if len(arguments) != len(names) and (names or arguments != [[]]):
            raise Problem(f"the macro {macro.name} takes {len(names)} argument(s), not {len(arguments)}", macro.name)
        return dict(zip(names, arguments, strict=False))

    def _substitute(
        self, macro: Macro, body: list[Token], given: dict[str, list[Token]], expanded: Callable[[str], list[Token]]
    ) -> list[Token]:
        rest = macro.parameters[-1] if macro.parameters and macro.is_variadic else None
        done: list[Token] = []
        index, pastes = 0, False
        while index < len(body):
            first = token = body[index]
            following = body[index + 1].text if index + 1 < len(body) else ""
            if token.text == _PASTE and done:
                index, pastes = index + 1, True
                continue
            # In assembly a # that names no parameter is allowed: it starts a comment.
            quotes = token.text == "#" and (following in given or bool(rest and following == _OPTIONAL))
            index += 1 + quotes
            token = body[index - 1]
            if rest and token.text == _OPTIONAL:
                end = _closing(body, index)
                part = self._substitute(macro, body[index + 1 : end], given, expanded) if expanded(rest) else []
                index = end + 1
            elif token.text in given:
                is_raw = quotes or pastes or following == _PASTE
                part = given[token.text] if is_raw else expanded(token.text)
            else:
                part = [token]
            if quotes:
                part = [Token(stringized(each for each in part if each.text))]
            self.spend(len(part) // 2)
            if pastes and token.text == rest and done[-1].text == "," and not quotes:
                # GNU's `, ## __VA_ARGS__` drops the comma if they are left out.
                done[-1:] = [_NOTHING] if part is _OMITTED else [done[-1], *part]
            elif pastes:
                left, (right, *others) = done.pop(), part or [_NOTHING]
                self.spend((len(left.text) + len(right.text)) // 4)
                pasted = tokenize(left.text + right.text)
                both = (
                    pasted
                    if len(pasted) == 1 and left.text and right.text
                    else [left, right._replace(follows_space=False)]
                )
                done += [*_spaced([each for each in both if each.text] or [_NOTHING], left.follows_space), *others]
            else:
                done += _spaced(part or [_NOTHING], first.follows_space)
            pastes = False
        return done


def _call_follows(pending: list[Token | Macro], more: Callable[[bool], list[Token]]) -> bool:
    following = next((each for each in reversed(pending) if isinstance(each, Token)), None)
    if following is None:
        pending[:0] = reversed(line := more(True))
        return bool(line)
    return following.text == "("


def _is_tested(done: list[Token]) -> bool:
    """Whether the next token is what `defined` asks about."""
    return [token.text for token in done[-2:]] == ["defined", "("] or bool(done and done[-1].text == "defined")


def _closing(body: list[Token], start: int) -> int:
    depth = 0
    for index in range(start, len(body)):
        depth += (body[index].text == "(") - (body[index].text == ")")
        if depth == 0 and index > start:
            return index
        if depth <= 0:
            break
    raise Problem(f"{_OPTIONAL} needs parentheses", _OPTIONAL)
