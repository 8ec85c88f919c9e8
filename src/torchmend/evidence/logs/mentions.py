"""Tells text that only mentions a fault from text that reports one.

Source code, help text, manuals, advice and counters at zero all hold the words of real messages. Each test
here needs positive evidence, because to set a real report aside would clear a run that failed.
"""

import re
from bisect import bisect_left
from functools import cached_property

from torchmend.evidence.logs.page import Page

_SAMPLE = 600  # lines that decide what kind of text a page is
_AROUND = 8  # lines on each side in which code makes a comment or an indented line a part of it

# How a program starts to say that something has gone wrong.
_LABEL = (
    r"(?:error|exception|fatal)\]? ?:(?!:)|\bassertion [`']|nccl warn|traceback \(most|what\(\):|core dumped"
)
_STATEMENT = (
    r"\s*(?:(?:async )?def \w+\(|class \w+[(:]|import [\w.]+(?:$| as |, )|from [\w.]+ import "
    r"|(?:if|elif|while|for|with|except|try|else|finally)\b.*(?::(?:\s+#.*)?|; ?(?:then|do))$"
    r"|(?:if|for|while|switch) ?\(|\} else|case [\w:]+:$|return\b.*[^.]$|(?:echo|grep|export|printf) "
    r"|# ?(?:include|define|ifn?def|endif|pragma|SBATCH)\b|#!/"
    r"|[\w*&:<> .>-]+[(=].*(?:[\w)\]];|\) \{)(?: +//.*)?$)"
)
_RAISE = r"\s*(?:raise [\w.]+(?:\(|$)|assert |throw )"
_EXPRESSION = (
    r"\s*(?:[\w.\[\]]+(?:: [\w\[\], |]+)? [-+|]?= \S|(?![\w.]*(?:Error|Exception)\()[\w.:]*\w\((?!\):))"
)
_COMMENT = r"\s*(?:#|//|/\*|\* |\*/)"

_OPTION = r"\s*\[?-{1,2}[A-Za-z][\w-]*(?:[ =,|]{1,4}[^\s]+){0,4}(?:\s{2,}[A-Za-z(]\S* \S+|\]$)"
_USAGE = r"(?i)\s*(?:usage:|(?:\w+ )?(?:options|arguments):$)"
_FIELD = r'"[\w.]+"(?: or "[\w.]+")*\s*$'  # as nvidia-smi heads the description of a query

_FUNCTION_WORD = r"\b(?:the|an?|of|to|is|are|that|this|you|it|be|and|with|for)\b|[的了是在]"
# A heading, a list, a table, a command or a sentence.
_WRITTEN = r"^\s*(?:[#|*$-]|\d\. |\.\. |http)|`|(?:[a-z,]+ +){4}|[a-z]\.$"
_REPORTS = (
    r"(?m)^\W*(?:describe the bug|to reproduce|reproduction|(?:expected|actual) behaviou?r|problem|issue|bug"
    r"|description|environment|versions|system info|question|logs?|问题描述|环境信息)\W*$"
    r"|\bi(?: am|'m)? (?:get|got|getting|tried|ran|met|meet|encounter\w*)\b|please help|any (?:idea|help)"
    r"|请问|我在|求助"
)
_GUIDE = (
    r"(?m)^\W*(?:troubleshooting|faq|frequently asked|common (?:errors|issues|problems)|known issues"
    r"|常见问题)"
)
_FIRST_PERSON = r"\b(?:i|my|me)\b(?![/.]\w)|我"
_SUPPOSES = (
    r"\b(?:if|when|should|in case|whenever) you\b|\byou (?:may|might|will|can|could)\b"
    r"|\bto (?:avoid|prevent|detect|debug|diagnose)\b|\b(?:avoids|prevents)\b|\bin case of\b"
    r"|\b(?:may|might|can|could|would) (?:\w+ )?(?:cause|lead|result|trigger|create|produce)\b"
    r"|^\W*(?:the |total )?(?:number|count) of\b|\b(?:indicates|reports|shows) whether\b|^\W*whether\b"
    r"|如果|若出现|如遇|避免|防止|可能会?导致"
)
_NONE_BEFORE = (
    r"(?:(?:^\W*|[,:;(] ?|\b(?:with|found|detected|and|had|were) )(?:0|zero)|\bno|\bwithout(?: any)?)"
    r" (?:(?:new|further|known|cuda|gpu|fatal|volatile) )?$|(?:没有|未|无)(?:出现|发现|发生|任何)?$"
)
_NONE_AFTER = r"[\w ()-]{0,24}[\"']? *[:=|>] *[\"']?(?:0|no|none|false|n/a|disabled)[\"']? *(?:$|[,;|}<)])"


def _is_prose(text: str) -> bool:
    return len(re.findall(_FUNCTION_WORD, text[:400].lower())) >= 3 and not re.search(r"Warning|INFO", text)


class Mentions:
    """The work is lazy: most logs never ask, and most lines are settled by their own words."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._lines = page.lines
        self._is_code: dict[int, bool] = {}

    def holds(self, start: int, end: int) -> bool:
        """Tells whether the words between these offsets of the page are only mentioned."""
        page = self._page
        first, last = page.message_span(start, 400)
        if (following := page.index_at(end - 1) + 1) < len(self._lines):
            last = min(last, page.start_of(following))  # a line that only seemed wrapped says nothing here
        before, said, after = page.lower[first:start], page.lower[start:end], page.lower[end:last]
        index = page.index_at(start)
        if "nccl info" in before and _is_nccl_info(before, said):
            return True
        if page.start_of(index) > first and self._code(index):  # a line of code continues no message
            first = page.start_of(index) + 1
            before = page.lower[first:start]
        if re.fullmatch(r"\s*(?:except|class|case) [^\"']*:\s*", page.text[first:last]):
            return True
        label = re.search(_LABEL, page.lower[first:last])
        if label and not re.match(r"[\s#/]|.*[\"`]", page.lower[first : first + label.start() + 1]):
            return self._is_example(index)
        if not label and (re.search(_NONE_BEFORE, before) or re.match(_NONE_AFTER, after)):
            return True
        sentence = re.split(r"[.!?;] |[!?]", before)[-1]
        is_labelled_earlier = label and label.start() < len(before) - len(sentence)
        if re.search(_SUPPOSES, sentence) and not (
            is_labelled_earlier or re.search(_FIRST_PERSON, sentence + after)
        ):
            return True
        if self._in_code(index, page.lower[max(page.start_of(index), first) : start], labelled=bool(label)):
            return True
        if not label and self._in_help(index):
            return True
        # A line that holds a message and little else may be real output, even under a manual.
        is_running_text = _is_prose(before + after) or (not label and re.search(_WRITTEN, before + after))
        return self.is_manual if is_running_text else self._is_example(index)

    def _code(self, index: int) -> bool:
        if index not in self._is_code:
            text = self._lines[index].text[:300].rstrip()
            is_framed = 'File "' in self._lines[index - 1].text  # a traceback quotes it
            kinds = () if is_framed or self._lines[index].stamp else (_STATEMENT, _RAISE, _EXPRESSION)
            self._is_code[index] = any(re.match(kind, text) for kind in kinds)
        return self._is_code[index]

    def _code_around(self, index: int) -> int:
        near = range(max(index - _AROUND, 0), min(index + _AROUND + 1, len(self._lines)))
        return sum(self._code(other) for other in near if other != index)

    @cached_property
    def _is_source(self) -> bool:
        count = min(len(self._lines), _SAMPLE)
        if "traceback (most" in self._page.lower:
            return False
        if self._lines[0].text.startswith(("#!/", "/*")) or (
            self._lines[0].text.startswith('"""') and count > 8
        ):
            return True
        return count >= 8 and sum(map(self._code, range(count))) >= max(min(count / 5, 25), 4)

    @cached_property
    def _docstring_edges(self) -> list[int]:
        return [n for n, line in enumerate(self._lines) for _ in range(line.text.count('"""'))]

    def _in_code(self, index: int, before: str, *, labelled: bool) -> bool:
        text = self._lines[index].text[:300].rstrip()
        following = self._lines[index + 1].text if index + 1 < len(self._lines) else ""
        if self._lines[index].stamp:
            return False
        if re.match(r"[\w.]*(?:Error|Exception)(?::|$)", following):
            return False  # the last frame of a traceback that was cut
        is_quoted = bool(before.count('"') % 2 or before.count("'") % 2)
        if re.match(_STATEMENT, text) and (is_quoted or not labelled):
            return True
        if re.match(_RAISE, text):  # alone, it is how people quote the line that failed
            return self._code_around(index) > 0
        if re.match(_EXPRESSION, text) and (is_quoted or " #" in before):
            return is_quoted or not labelled  # a string, or a comment
        if '"""' in text or bisect_left(self._docstring_edges, index) % 2:
            return self._is_source
        if labelled and not is_quoted:  # people paste the error under their code, or in a comment
            return False
        if re.match(_COMMENT, text) or re.match(r"\s+[frb]?[\"']|\w+=", text):
            return self._is_source or (self._code_around(index) >= 3 and not re.search(_FIRST_PERSON, before))
        return re.match(r"\s.*[(){}=,]", text) is not None and self._is_source

    def _in_help(self, index: int) -> bool:
        """Tells whether the line is an option's entry, or a part of the description under one."""
        lines, is_indented = self._lines, True
        for at in range(index, max(index - 12, -1), -1):
            text = lines[at].text[:300].rstrip()
            if re.match(_FIELD, text):
                return True
            is_bare_option = re.match(r" +-{1,2}[A-Za-z].*[^\\]$", text) and "usage:" in self._page.lower
            if is_indented and (re.match(_OPTION, text) or re.match(_USAGE, text) or is_bare_option):
                return True
            is_indented = is_indented and text[:1].isspace()
            if lines[at].number - lines[at - 1].number > 1 and not is_indented:
                break
        return False

    @cached_property
    def is_manual(self) -> bool:
        """Headings over running prose, in which nobody tells of a problem of their own."""
        texts = [line.text for line in self._lines[:_SAMPLE]]
        heading = r"#{1,4} \S|\.\. [\w:-]+:|([=~^*-])\1{3,}$|(?:NAME|SYNOPSIS|DESCRIPTION|OPTIONS)$"
        if sum(1 for text in texts if text[0] == '"' and re.match(_FIELD, text)) > 4:
            return True
        headings = sum(1 for text in texts if re.match(heading, text))
        if not headings:
            return False
        prose = [text for text in texts if _is_prose(text)]
        size, lower = sum(map(len, prose)), "\n".join(texts).lower()
        if size < 0.25 * len(lower) or (size < 8000 and re.search(_REPORTS, lower)):
            return False
        return (headings > 1 and size > 800) or re.search(_GUIDE, lower) is not None

    def _is_example(self, index: int) -> bool:
        """Tells whether a program's message stands in a manual, to show the reader what to look for."""
        lead = " ".join(line.text for line in self._lines[max(index - 2, 0) : index]).lower()
        has_cue = "you" in lead or "如" in lead or self._page.text.startswith(("\n#", "\n.."))
        return (
            has_cue
            and self.is_manual
            and bool(re.search(_SUPPOSES, lead) or re.search(_GUIDE, self._page.lower))
        )


def _is_nccl_info(before: str, said: str) -> bool:
    """NCCL reports what stops it with WARN. With INFO it reports what it probed, retried or did without."""
    since = before.rpartition("nccl info")[2]
    # In a log that was flattened, or that several processes wrote, another message may share the line.
    other = (
        r"[a-z]error:|nccl[a-z]+error|nccl warn|traceback|assertion|segmentation|bus error|killed"
        r"|cuda error|\bi\b|\bhang"
    )
    return len(since) < 200 and not re.search(other, since + said)
