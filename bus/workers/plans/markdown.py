"""Reads a Markdown plan: sections with headings such as "Task 3", or else a checklist."""

import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bus import text
from bus.errors import UsageError
from bus.workers.plans.model import MOST_JOBS, Item, fault, require_room

_NUMBER = r"\d+(?:\.\d+)*[a-z]?"
_CODE = rf"(?:T|[A-Z]{{1,6}}(?:-|(?=0\d))){_NUMBER}"
_TASK = re.compile(rf"(?:(?i:task|iteration) +#?({_NUMBER}|[A-Z]\d*\b|{_CODE})|(T-?{_NUMBER}))\b")
_LABEL = re.compile(rf"\[?({_CODE}|\d+(?:\.\d+)+[a-z]?|\d+[a-z]?(?=[.):](?:\s|$)))(?![\w-])")
_BOX = re.compile(r"\[ *([xX]|[^\w\s\]]?) *\](?![(\[:])(\*?)")
_CRITERIA = re.compile(r"(?i)\W*((acceptance|success|completion) criteria|definition of done)\W*")
_LOOSE_CRITERIA = re.compile(r"(?i)criteria|checklist|validation|verification|done|metrics")
_NEEDS = re.compile(r"(?i)\bdepends on\b(.*)")
_LINE_WITH_A_BOX = re.compile(r"(?m)^\s*(?:[-*+]|\d+[.)])[ \t]+\[ \]")
_FRONT_MATTER = re.compile(
    r"\A\s*(---|\+\+\+)[ \t]*\n(?=\s*[\w-]+ *[:=]).*?\n\1[ \t]*$", re.S | re.M
)
_ORDER = re.compile(r"(?i)\((after:|depends on:?|depends:)([^()]*)\)")
_RANGE = re.compile(r"\s*(?:[-\u2013]|\.\.|\bto\b|through)\s*")
_ROOM_FOR_CONTEXT, _MOST_CONTEXT = 10_000_000, 20_000  # Characters, for all jobs and for one.


@dataclass
class _Block:
    """A heading, or a list item that has a box."""

    start: int
    end: int
    words: str
    level: int = 0
    """The number of a heading's `#` signs."""
    box: str | None = None
    number: str = ""
    is_optional: bool = False
    summary: str = ""
    """The text of the item that only heads this one, as 2 heads 2.1."""
    is_nested: bool = False
    """Whether it lies inside another item that has a box."""
    headings: list["_Block"] = field(default_factory=list)


def read(content: str) -> tuple[list[Item], list[str]]:
    """Returns the jobs, and remarks on the boxes that are not jobs."""
    content = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), content)
    if not re.search(r"(?mi)^#+ \W*(task|iteration|t-?\d)", content):
        require_room(len(re.findall(r"(?m)^[-*+] \[ \]", content)) - MOST_JOBS // 10)
    tokens = MarkdownIt("commonmark").disable("inline").parse(content)
    lines, (headings, boxes) = content.split("\n"), _blocks(tokens)
    is_by_section = bool(sections := _sections(headings, boxes, len(lines)))
    jobs = sections or _checklist(boxes, lines)
    if not jobs:
        raise UsageError('it has no job; write each as "- [ ] …", or under "### Task 1: …"')
    require_room(len(jobs))
    covered = {line for block, _ in jobs for line in range(block.start, block.end)}
    _require_nothing_hidden(tokens, {label for _, label in jobs}, covered, is_by_section)
    items = _items(jobs, lines, "\n".join(lines[: jobs[0][0].start]).strip())
    covered = {n for block, _ in jobs if block.box != "x" for n in range(block.start, block.end)}
    covered |= {block.start for job, _ in jobs for block in job.headings}
    remarks = {
        "open boxes that are in no job": [
            b for b in boxes if b.box == " " and b.start not in covered
        ],
        "optional tasks that will be done too": [
            b for b in boxes if b.box == " " and b.is_optional and b.start in covered
        ],
    }
    return items, [
        f"{what}: {len(found):,}, from line {found[0].start + 1}"
        for what, found in remarks.items()
        if found
    ]


def _blocks(tokens: list[Token]) -> tuple[list[_Block], list[_Block]]:
    headings: list[_Block] = []
    boxes: list[_Block] = []
    above: list[_Block] = []
    quoted = outer_end = 0
    for index, token in enumerate(tokens):
        quoted += token.nesting * token.type.startswith("blockquote")
        if quoted or not token.map:
            continue
        start, end = token.map
        if token.type == "heading_open" and not token.level:
            level = int(token.tag[1])
            above = [each for each in above if each.level < level]
            headings.append(_Block(start, end, tokens[index + 1].content, level, headings=above))
            above = [*above, headings[-1]]
        elif token.type == "list_item_open" and tokens[index + 1].type.endswith("_open"):
            words = tokens[index + 2].content
            if box := _BOX.match(words):
                made = _Block(start, end, words[box.end() :].strip(), box=box[1].lower() or " ")
                made.number, made.headings = token.info, above
                made.is_optional = bool(box[2])
                made.is_nested = made.start < outer_end
                outer_end = max(outer_end, made.end)
                boxes.append(made)
    return headings, boxes


def _plain(words: str) -> str:
    return re.sub(r"^(?:\[P\]|[^\w\[]|_)*", "", words.replace("**", ""))


def _sections(headings: list[_Block], boxes: list[_Block], end: int) -> list[tuple[_Block, str]]:
    found: list[tuple[_Block, str]] = []
    for heading in headings:
        current = found[-1][0] if found and found[-1][0].end == end else None
        if current and heading.level > current.level:
            continue
        if current:
            current.end = heading.start
        if box := _BOX.match(heading.words):
            heading.box, heading.words = box[1].lower(), heading.words[box.end() :].strip()
        if label := _TASK.match(_plain(heading.words)):
            heading.end = end
            found.append((heading, label[1] or label[2]))
    if len(found) == 1 and found[0][0].level == 1:  # That is the title of a checklist.
        return []
    _tick_those_done([section for section, _ in found], boxes)
    return found


def _tick_those_done(jobs: list[_Block], boxes: list[_Block]) -> None:
    """A job is done if all the boxes in it are ticked, even if its own is not."""
    starts = [box.start for box in boxes]
    for job in jobs:
        steps = boxes[bisect_left(starts, job.start + 1) : bisect_left(starts, job.end)]
        job.box = "x" if steps and all(step.box == "x" for step in steps) else job.box or " "


def _checklist(boxes: list[_Block], lines: list[str]) -> list[tuple[_Block, str]]:
    outermost = [box for box in boxes if not box.is_nested]
    are_numbered = len({box.number for box in outermost} - {""}) == len(outermost)
    found = []
    for box in outermost:
        match = _TASK.match(words := _plain(box.words)) or _LABEL.match(words)
        own_number = box.number if are_numbered else ""
        found.append((box, next(filter(None, match.groups())) if match else own_number))
    labelled = {_section_of(box) for box, label in found if label}
    # Beside labelled jobs, a looser heading is enough to tell a list of criteria.
    is_criteria = _LOOSE_CRITERIA.search if labelled else _CRITERIA.fullmatch
    criteria = [
        box
        for box, _ in found
        if box.headings and _section_of(box) not in labelled and is_criteria(box.headings[-1].words)
    ]
    if 2 * len(criteria) > len(found) and not labelled:
        raise fault(criteria[0].start + 1, 'its boxes are criteria; head each job "### Task 1: …"')
    left_out = {box.start for box in criteria}
    jobs = _without_titles([job for job in found if job[0].start not in left_out], lines)
    _tick_those_done([box for box, _ in jobs], boxes)
    for box, _ in jobs:
        if box.box not in (" ", "x"):
            raise fault(box.start + 1, f"[{box.box}] could mean begun or dropped; write [ ] or [x]")
    return jobs


def _without_titles(found: list[tuple[_Block, str]], lines: list[str]) -> list[tuple[_Block, str]]:
    """Item 2 only heads 2.1 and 2.2, unless those are all optional. They get its text."""
    headed = {label.rpartition(".")[0] for box, label in found if not box.is_optional}
    titles = {label: box for box, label in found if label and label in headed}
    for box in titles.values():
        box.summary = "\n".join(lines[box.start + 1 : box.end]).rstrip()
    jobs = [(box, label) for box, label in found if titles.get(label) is not box]
    for box, label in jobs:
        if title := titles.get(label.rpartition(".")[0]):
            box.headings = [*box.headings, title]
    return jobs


def _section_of(block: _Block) -> int:
    return block.headings[-1].start if block.headings else -1


def _require_nothing_hidden(
    tokens: list[Token], labels: set[str], covered: set[int], is_by_section: bool
) -> None:
    """Refuses a plan in which a slip has turned what looks like a job into code or HTML."""
    for token in tokens:
        if token.type not in ("fence", "code_block", "html_block") or not token.map:
            continue
        line, length = token.map[0] + 1, token.map[1] - token.map[0]
        is_open = token.type == "fence" and length == len(token.content.splitlines()) + 1
        if is_by_section:
            hidden = re.findall(r"(?mi)^#+ +task (\d{1,9})\b", token.content)
            is_lost = any(
                n not in labels and (is_open or f"{int(n) + 1}" in labels) for n in hidden
            )
        else:
            is_meant = token.type == "fence" or token.content.lstrip().startswith("<!--")
            is_lost = (is_open or not (is_meant or token.map[0] in covered)) and bool(
                _LINE_WITH_A_BOX.search(token.content)
            )
        if is_lost:
            raise fault(
                line,
                "the code or HTML that starts here holds what looks like a job; close its fence, "
                "take out the indent, or add a blank line",
            )


def _items(jobs: list[tuple[_Block, str]], lines: list[str], context: str) -> list[Item]:
    room = min(_MOST_CONTEXT, _ROOM_FOR_CONTEXT // len(jobs))
    context = context if len(context) <= room else f"{context[:room]}\n(cut here)"
    places = {label.casefold(): place for place, (_, label) in enumerate(jobs) if label}
    items: list[Item] = []
    titles = [_title(block.words.split("\n")[0], label) for block, label in jobs]
    repeats, made_up = Counter(map(str.casefold, titles)), Counter[str]()
    for place, ((block, label), title) in enumerate(zip(jobs, titles, strict=True)):
        below = "\n".join(lines[block.start + 1 : block.end]).strip() if block.level else ""
        opening = below.split("\n\n")[0] if re.match(r"[\w(]|\*\*", below) else ""
        first = " ".join(f"{block.words} {opening}".split())
        under = " > ".join(each.words for each in block.headings if each.level != 1)
        # A key must not pass to another job when one with the same first line is added.
        telling = f"{under[-30:]} {title}" if repeats[title.casefold()] > 1 else title
        key = label or "-".join(re.findall(r"\w+", telling.casefold()))[:80] or "job"
        is_repeat = made_up[key] and (not label or block.box == "x")
        made_up[key] += 1
        key += f"-{made_up[key]}" if is_repeat else ""
        own = "\n".join(lines[block.start : block.end]).strip("\n").rstrip()
        if not (title or "\n" in own):
            raise fault(block.start + 1, "this job has no text; write it, or remove it")
        item = Item(block.start + 1, key, title, own, is_ticked=block.box == "x")
        item.subject = f"{label}: {title}".strip(": ") if label else title
        item.side_by_side = _section_of(block) if "[P]" in block.words else None
        for kind, listed in _ORDER.findall(first):
            is_strict = kind.casefold() == "after:"
            item.keeps_order &= not is_strict
            item.names += _named(listed, item.line, places, jobs, is_strict=is_strict)
        for word in re.findall(r"[\w.-]*\w", " ".join(_NEEDS.findall(own))):  # In any other form.
            if not word.isdecimal() and places.get(word.casefold(), place) < place:
                item.names.append(jobs[places[word.casefold()]][1])
        item.names = [*dict.fromkeys(item.names)]
        item.own_text += "" if label else f"\n{under}"
        parts = [own, under and f"It stands under: {under}", *(h.summary for h in block.headings)]
        parts += ["It is one job of a plan. Leave the plan's other jobs, and its file, alone."]
        parts += [context and f"The plan begins:\n\n{context}"]
        item.body = "\n\n".join(filter(None, parts))
        items.append(item)
    return items


def _title(first_line: str, label: str) -> str:
    words = _plain(_ORDER.sub("", first_line))
    found = label and (_TASK.match(words) or _LABEL.match(words))
    words = (words[found.end() :].lstrip("].):\u2013\u2014- \t") if found else words).replace(
        "[P]", ""
    )
    return " ".join(words.split())


def _named(
    listed: str,
    line: int,
    places: dict[str, int],
    jobs: list[tuple[_Block, str]],
    *,
    is_strict: bool,
) -> list[str]:
    """Returns the labels in a list such as "T1, T3-T5". Words in "depends on" are only prose."""
    names = []
    for part in re.split(r"[,;&]|\band\b", re.sub(r"(?i)\btasks? |[#*`]", "", listed)):
        if (part := part.strip().casefold()) in ("", "none"):
            continue
        splits = ([part[: at.start()], part[at.end() :]] for at in _RANGE.finditer(part))
        ends = next((pair for pair in splits if {*pair} <= places.keys()), [part])
        if all(end in places for end in ends):
            names += [label for _, label in jobs[places[ends[0]] : places[ends[-1]] + 1] if label]
        elif is_strict or re.fullmatch(r"[a-z]*-?\d[\w.-]*", part) or re.match(r"t-?\d", part):
            first = part.split()[0]
            if is_strict or first not in places:
                raise fault(line, f"no job has the label {text.line(part, 60)!r}; correct it")
            names.append(jobs[places[first]][1])
    return names
