"""Asks NVML, then nvidia-smi, and turns the answer into facts."""

import os
from typing import Any

from torchmend.evidence.machine import nvml, smi, visibility
from torchmend.evidence.machine.child import time_limit
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.machine import Driver


class DriverQuestion:
    def __init__(self) -> None:
        # Without persistence mode a driver takes a second or two to wake each GPU.
        self._seconds = time_limit("TORCHMEND_DRIVER_TIMEOUT", 20)
        self.child = nvml.start(self._seconds)

    def answer(self) -> tuple[Driver, Facts]:
        reading = nvml.read(self.child.answer())
        if reading.state not in ("ready", "hung"):  # nvidia-smi would hang in the same call
            second = smi.ask(self._seconds)
            if second and (second.state == "ready" or reading.state in ("absent", "failed")):
                reading = second
        value = os.environ.get("CUDA_VISIBLE_DEVICES")
        selection = visibility.select(value, reading.cards, os.environ.get("CUDA_DEVICE_ORDER"))
        cards = tuple(visibility.with_instance(value, one) for one in reading.cards)
        waited = self._seconds if reading.state == "hung" else None
        values: dict[str, Any] = {
            "gpus": tuple(cards[index].gpu for index in selection.cards),
            "gpu_count": len(selection.cards) if reading.state in ("ready", "no-cards") else None,
            "driver": reading.version,
            "driver_cuda": reading.cuda,
        }
        origins = {
            name: Origin(reading.source, Trust.PRINTED, name == "gpus" and not selection.certain)
            for name, known in values.items()
            if known not in (None, ())
        }
        if value is not None:
            origins["visible_devices"] = Origin("CUDA_VISIBLE_DEVICES", Trust.PRINTED)
        facts = Facts(**values, visible_devices=value and visibility.abridge(value), origins=origins)
        return Driver(reading.state, reading.source, reading.message, cards, selection, waited), facts
