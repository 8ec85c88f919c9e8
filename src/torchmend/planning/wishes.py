"""Which packages a project needs on one Python and platform, before any release is chosen."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.markers import Marker

from torchmend.knowledge import import_names, tied
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.import_names import Supplier, normalised
from torchmend.knowledge.installing import lore
from torchmend.model.needs import Declared, LeftOut, Needs, Package
from torchmend.model.text import Text
from torchmend.model.usage import Reach, Use, When
from torchmend.model.versions import major_minor

MMCV = ("mmcv", "mmcv-full", "mmcv-lite")


class Wishes(NamedTuple):
    packages: tuple[Package, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    aside: tuple[Declared, ...] = ()  # not installed for their own sake, but their versions are evidence


def marker_values(python: str, platform: str) -> dict[str, str]:
    system, _, machine = platform.partition("-")
    is_windows = system == "windows"
    return {
        "python_version": major_minor(python),
        "python_full_version": python if python.count(".") > 1 else f"{python}.99",
        "sys_platform": "win32" if is_windows else "linux",
        "platform_system": system.capitalize(),
        "os_name": "nt" if is_windows else "posix",
        "platform_machine": "AMD64" if is_windows else machine,
        "platform_python_implementation": "CPython",
        "implementation_name": "cpython",
        "extra": "",
    }


def holds(marker: Marker, values: dict[str, str]) -> bool:
    try:
        return marker.evaluate(values)
    except (ValueError, KeyError):  # a comparison that means nothing
        return True


def _stem(name: str) -> str:
    return re.sub(r"^(?:python|py)|(?:python|py)$", "", re.sub(r"[^a-z0-9]", "", name.lower())) or name


def name_of(one: Declared | Package) -> str:
    """An address without a name goes by its repository's."""
    found = re.search(r"^[^/]*//[^/]+/[^/]+/([\w.-]+)", one.address)
    return one.name or normalised(found[1].removesuffix(".git") if found else "")


def _supplies(one: Declared | Package, module: str, supplier: Supplier | None) -> bool:
    """A package that the project names itself is no guess, so a like name is enough to connect the two."""
    name = name_of(one)
    if supplier is not None:
        is_same = name in supplier.distributions or name.startswith(normalised(supplier.distribution) + "-cu")
        return is_same or (bool(one.address) and _stem(module) in (*name.split("-"), _stem(name)))
    if import_names.supplier_named(name) and not one.address:
        return False
    short, long = sorted((_stem(module), _stem(name)), key=len)
    return short == long or _stem(module) in name.split("-") or (len(short) > 3 and short in long)


def _on_pypi(one: Declared, needs: Needs, python: str) -> Declared | None:
    """The requirement under the name that PyPI knows. None if there is nothing to install for it."""
    name = lore().conda.get(one.name, one.name) if one.is_conda else one.name
    if one.folder or name in (*FAMILY, *MMCV, *needs.own_names) or re.fullmatch(lore().settled, name):
        return None
    if one.address:
        wheel, supplier = (
            re.search(r"/\w+-(\d[\d.]*\d)[^/]*\.whl", one.address),
            import_names.supplier_named(name),
        )
        if wheel and supplier and supplier.is_tied:  # It was built for the authors' torch and Python.
            return replace(one, address="", specifier=f"=={wheel[1]}")
        return one
    if meant := import_names.meant_by(name):  # its versions are not those of the real package
        return replace(one, name=normalised(meant.distribution), specifier="", is_conda=False)
    if import_names.supplier_named(name):
        # conda numbers OpenCV's releases with three parts, and PyPI with four.
        is_opencv = one.is_conda and name == "opencv-python" and one.specifier.startswith("==")
        return replace(
            one, name=name, specifier=one.specifier.rstrip(".*") + ".*" if is_opencv else one.specifier
        )
    return None if one.is_conda or import_names.is_standard(name.replace("-", "_"), python) else one


def _is_heavy(supplier: Supplier) -> bool:
    return supplier.is_tied or bool(supplier.origin) or normalised(supplier.distribution) in lore().heavy


def _is_asked_for(one: Declared) -> bool:
    """Whether it is installed even if nothing imports it. A README also names tools and alternatives."""
    supplier = import_names.supplier_named(one.name)
    if one.firmness == "advised":
        return supplier is not None and not _is_heavy(supplier) and not one.address
    if one.firmness == "frozen":
        return bool(one.address) or one.name in (*lore().brittle, *lore().implied.values())
    return one.firmness == "required"


def _package(name: str, declared: Sequence[Declared]) -> Package:
    """The weightiest word on each point."""
    same = [one for one in declared if (one.name or one.address) == name]
    firm = [one for one in same if one.firmness != "aside"] or same
    first = next((one for one in firm if one.specifier or one.address), firm[0])
    if not first.address:  # A range in setup.py and a pin in requirements.txt mean the pin.
        first = next(
            (one for one in firm if one.specifier.startswith("==") and one.firmness == first.firmness), first
        )
    return Package(
        name=first.name,
        specifier=first.specifier,
        extras=tuple(sorted({extra for one in firm for extra in one.extras})),
        address=first.address,
        asked=first.specifier,
        location=first.location,
    )


def _imports(needs: Needs, python: str) -> Iterator[tuple[Use, Supplier | None]]:
    """The surest use of each supplier, and of each module that has none."""
    for module, uses in needs.usage.imports.items():
        if not import_names.is_standard(module, python):
            found = {import_names.supplier_of(use.name): use for use in reversed(uses)}
            for supplier, use in found.items():
                if supplier or not (len(found) > 1 or import_names.standard_range(module)):
                    yield use, supplier
    for name, package in lore().implied.items():
        named = (use for use in needs.usage.uses if f"{use.name}.".startswith(f"{name}."))
        # Code that falls back on something else still expects one of the two to be there.
        if use := min(named, key=lambda use: (use.reach, use.when), default=None):  # type: ignore[assignment]
            yield use._replace(when=min(use.when, When.PERHAPS)), import_names.supplier_named(package)


def _obtainable(package: Package) -> Package | LeftOut:
    """Some names on PyPI are not the package that everybody means by them."""
    supplier = import_names.supplier_named(package.name)
    if package.address or supplier is None or not supplier.origin or tied.package_of(package.name):
        return package
    if package.name != normalised(supplier.distribution):
        return package
    if supplier.requirement is None:
        return off_pypi(package, supplier)
    reason = Text("it is not on PyPI, so it comes from its authors' repository")
    return replace(package, name="", specifier="", address=supplier.requirement, reason=reason)


def _private(package: Package) -> LeftOut:
    reason = Text("the project names an index of its own, so on PyPI this name may be a stranger's")
    return LeftOut(package.name, "unavailable", reason, package.location)


def off_pypi(package: Package, supplier: Supplier) -> LeftOut:
    reason = Text("it is not on PyPI; follow {address}", address=supplier.origin.removeprefix("git+"))
    return LeftOut(package.name, "unavailable", reason, package.location)


def wishes_of(needs: Needs, python: str, platform: str) -> Wishes:
    values = marker_values(python, platform)
    applying = (one for one in needs.declared if not one.marker or holds(Marker(one.marker), values))
    declared = [found for one in applying if (found := _on_pypi(one, needs, python))]
    has_list = any(one.firmness in ("required", "frozen") for one in declared)
    asked = dict.fromkeys(one.name or one.address for one in declared if _is_asked_for(one))
    wanted = {name: _package(name, declared) for name in asked}
    left_out = []
    for use, supplier in _imports(needs, python):
        module, place = use.package, use.spot.location
        if supplier and normalised(supplier.distribution) in (*FAMILY, *MMCV, *needs.own_names):
            continue
        named = [one for one in declared if _supplies(one, module, supplier)]
        keys = [one.name or one.address for one in named]
        key = next((key for key in keys if key in wanted), keys[0] if keys else None)
        is_large = normalised(supplier.distribution if supplier else module) in lore().heavy
        is_advised = not is_large and any(one.firmness != "aside" for one in named)
        is_needed = not use.is_optional and (use.reach <= Reach.SIDE or not has_list)
        if key in wanted or is_advised:
            pass
        elif not is_needed:
            continue
        elif (is_large or (supplier and _is_heavy(supplier))) and not use.is_certain:
            reason = Text("only a part of the project imports it; install it if you need that part")
            left_out.append(LeftOut(supplier.distribution if supplier else module, "optional", reason, place))
            continue
        if key is not None:
            wanted[key] = replace(wanted.get(key) or _package(key, declared), is_imported=True)
        elif supplier is not None:
            name = normalised(supplier.distribution)
            wanted.setdefault(name, Package(name=name, location=place, is_imported=True))
        elif use.reach <= Reach.SIDE:
            reason = Text("no table or requirement says what supplies this import")
            left_out.append(LeftOut(module, "unknown", reason, place))
    private = {one.name for one in declared if one.may_be_private}
    settled = [_private(one) if one.name in private else _obtainable(one) for one in wanted.values()]
    return Wishes(
        tuple(one for one in settled if isinstance(one, Package)),
        (*(one for one in settled if isinstance(one, LeftOut)), *left_out),
        tuple(
            one for one in declared if one.specifier and one.name not in wanted and one.firmness != "advised"
        ),
    )
