"""The histories that ship."""

import msgspec
import pytest
from history.mining import Library
from refresh_history import LIBRARIES

from torchmend.knowledge import history
from torchmend.knowledge.history.sieve import sieve
from torchmend.knowledge.history.store import Store


def test_all_of_them_fit_in_ten_megabytes():
    assert sum(file.stat().st_size for file in history.DATA.iterdir()) <= 10_000_000


def test_every_listed_library_was_read():
    listed = msgspec.toml.decode(LIBRARIES.read_bytes(), type=dict[str, Library])
    assert history.libraries() == (*listed, history.PYTHON)
    assert {name: bool(history.history(name).read) for name in listed} == {
        name: bool(library.imports) for name, library in listed.items()
    }


@pytest.mark.slow
def test_each_sieve_was_made_from_the_file_beside_it():
    made = {file.stem: sieve(Store(file.read_bytes()).all_names()) for file in history.DATA.glob("*.bin")}
    assert msgspec.msgpack.decode((history.DATA / "sieves.msgpack").read_bytes()) == made


@pytest.mark.parametrize(
    ("dotted", "has", "lacks"),
    [
        ("huggingface_hub.cached_download", "0.25.2", "0.26.0"),
        ("transformers.AdamW", "4.49.0", "4.50.0"),
        ("torch.jit.script", "2.15.0", "2.16.0"),
        ("scipy.linalg.triu", "1.12.0", "1.13.0"),
        ("pandas.DataFrame.append", "1.5.3", "2.0.0"),
        ("collections.Mapping", "3.9", "3.10"),
    ],
)
def test_a_known_removal_lies_where_it_did(dotted, has, lacks):
    life = history.history(history.library_of(dotted)).life(dotted)
    assert (life.seen(has), life.seen(lacks)) == (True, False)


@pytest.mark.parametrize(
    ("dotted", "version"),
    [
        ("PIL.Image.BICUBIC", "13.0.0"),
        ("transformers.BertTokenizerFast", "5.27.1"),
        ("transformers.CLIPImageProcessorFast", "5.27.1"),
        ("transformers.tokenization_utils.PreTrainedTokenizer", "5.27.1"),
        ("numpy.core.overrides.set_module", "2.4.6"),
        ("matplotlib.backends.backend_agg.FigureCanvas", "3.11.2"),
        ("torch.distributed.group.WORLD", "2.14.1"),
        ("collections.abc.Mapping.register", "3.11"),
        ("numpy.sin", "1.23.5"),
        ("numpy.float32", "1.19.5"),
        ("timm.models.resnet50", "0.4.12"),
        ("timm.models.vit_base_patch16_224", "1.0.32"),
        ("numpy.core.allclose", "2.4.6"),
        ("pytorch_lightning.plugins.precision.precision_plugin.GradClipAlgorithmType", "2.6.6"),
        ("pydantic.validate_arguments", "2.14.4"),
        ("timm.models.nest.jx_nest_small", "1.0.32"),
        ("scipy.signal.gaussian", "1.11.4"),
    ],
)
def test_a_name_that_is_served_at_run_time_is_not_called_absent(dotted, version):
    """Each was imported from that release."""
    assert history.history(history.library_of(dotted)).may_have(dotted, version)
    assert history.history(history.library_of(dotted)).presence(dotted).has(version) is not False


def test_a_class_that_is_a_factory_refuses_no_keyword():
    takes = history.history("scipy").takes("scipy.sparse.linalg.LinearOperator", keywords=("shape", "matvec"))
    assert takes.has("1.17.1") is None
