"""The Chinese catalogue is complete and fresh, and the right language is chosen."""

import ast
import gettext
import io
import json
import re

import generate
import pytest

from torchmend.i18n.language import default_language

CHINESE = re.compile("[\u4e00-\u9fff]")


def test_every_sentence_is_translated_with_its_values_and_code():
    translations = generate.translations()
    bad = [
        template
        for template in generate.templates()
        if not translations.get(template)
        or any(
            sorted(re.findall(part, template)) != sorted(re.findall(part, translations[template]))
            for part in (r"\{\w*\}", "`[^`]*`")
        )
    ]
    assert bad == []


def test_no_template_is_built_from_pieces():
    """An f-string would put the user's text where translation and escaping cannot reach it."""
    built = [
        f"{path.name}:{node.lineno}"
        for path in generate.SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) == "Text"
        and isinstance(node.args[0], ast.JoinedStr | ast.BinOp)
    ]
    assert built == []


def test_generated_files_are_fresh():
    def content(path, data):
        if path.suffix == ".mo":  # its header names the Babel release
            return {
                key: value for key, value in gettext.GNUTranslations(io.BytesIO(data))._catalog.items() if key
            }
        return data.decode().splitlines()

    stale = [
        path.name
        for path, data in generate.generated().items()
        if content(path, data) != content(path, path.read_bytes())
    ]
    assert stale == [], "run scripts/generate.py"


@pytest.mark.parametrize(
    ("variables", "language"),
    [
        ({"LANG": "zh_CN.UTF-8"}, "zh"),
        ({"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, "en"),
        ({"LANG": "en_US.UTF-8", "LANGUAGE": "zh_CN:en"}, "zh"),
        ({"LANG": "de_DE.UTF-8"}, "en"),
    ],
)
def test_language_follows_the_locale(monkeypatch, variables, language):
    for name in ("LC_ALL", "LC_MESSAGES", "LANG", "LANGUAGE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert default_language() == language


def test_chinese_report_keeps_ids_and_commands(cli):
    log = generate.ROOT / "examples" / "train.log"
    english, chinese = (
        json.loads(cli("explain", log, "--format", "json", "--lang", lang)[1])["findings"][0]
        for lang in ("en", "zh")
    )
    assert [chinese[field] for field in ("cause", "confidence")] == [
        english[field] for field in ("cause", "confidence")
    ]
    assert [step["command"] for step in chinese["help"]] == [step["command"] for step in english["help"]]
    sentences = [
        chinese["message"],
        *chinese["notes"],
        *(item["text"] for item in chinese["help"] + chinese["evidence"]),
    ]
    assert all(map(CHINESE.search, sentences))


@pytest.mark.parametrize(
    "args", [("explain", "--help"), ("causes",), ("causes", "gpu-busy"), ("explain", "missing.log")]
)
def test_help_pages_and_errors_speak_chinese(cli, args):
    _, out, err = cli(*args, "--lang", "zh")
    assert CHINESE.search(out + err)
