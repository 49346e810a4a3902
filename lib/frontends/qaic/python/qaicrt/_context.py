# SPDX-License-Identifier: MIT
"""Devices, contexts and the log."""

import operator
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

import vaccelrt

from . import _core
from ._enums import QAicDeviceType, QDevStatus, QLogLevel, QStatus


class Logger:
    """The base of the classes that log the cause of a failure. QL_OFF silences one."""

    _level = QLogLevel.QL_ERROR

    def setLogLevel(self, level: QLogLevel) -> QStatus:
        self._level = QLogLevel(level)
        return QStatus.QS_SUCCESS

    def getLogLevel(self) -> QLogLevel:
        return self._level

    def _report(self, status: int, cause: bytes) -> QStatus:
        """Log the cause of a call's status, if it has one, and return the status."""
        if cause and self._level <= QLogLevel.QL_ERROR:
            sys.stderr.write(f"qaicrt: {cause.decode(errors='backslashreplace')}\n")
        return QStatus(status)


class QIDList(list[int]):
    """Device numbers."""


class Context(Logger):
    """The devices that a program uses: by default, all."""

    def __init__(self, devList: Iterable[int] | None = None) -> None:
        devices = [] if devList is None else list(map(operator.index, devList))
        self._core = _core.Context.create(devices)

    def getId(self) -> int:
        return self._core.getId()


@dataclass
class QResourceInfo:
    """Memory is in MB, and an engine is an NSP."""

    dramTotal: int = 0
    dramFree: int = 0
    nspTotal: int = 0
    nspFree: int = 0


@dataclass
class _DevData:
    resourceInfo: QResourceInfo = field(default_factory=QResourceInfo)


@dataclass
class QDevInfo:
    devStatus: QDevStatus = QDevStatus.QDS_ERROR
    qid: int = -1
    name: str = ""
    devData: _DevData = field(default_factory=_DevData)


class Util(Logger):
    """Questions about the devices."""

    def checkLibraryVersion(self) -> QStatus:
        """The library is inside the package, so they always agree."""
        return QStatus.QS_SUCCESS

    def getAicVersion(self) -> tuple[QStatus, int, int, str, str]:
        major, minor, patch = vaccelrt.__version__.split(".")
        return QStatus.QS_SUCCESS, int(major), int(minor), patch, "vaccel"

    def getDeviceIds(
        self, deviceType: QAicDeviceType = QAicDeviceType.QAIC_DEVICE_TYPE_DEFAULT
    ) -> tuple[QStatus, QIDList]:
        outcome, devices = _core.getDeviceIds()
        return self._report(*outcome), QIDList(devices)

    def getDeviceInfo(self, devID: int) -> tuple[QStatus, QDevInfo]:
        outcome, name, resources = _core.getDeviceInfo(operator.index(devID))
        if status := self._report(*outcome):
            return status, QDevInfo()
        data = _DevData(QResourceInfo(*resources))
        return status, QDevInfo(QDevStatus.QDS_READY, devID, name, data)

    def getResourceInfo(self, devID: int) -> tuple[QStatus, QResourceInfo]:
        status, info = self.getDeviceInfo(devID)
        return status, info.devData.resourceInfo

    def lockDevice(self, devID: int, lock: bool, block: bool) -> QStatus:
        return self._report(QStatus.QS_UNSUPPORTED, b"lockDevice: vaccel does not offer this call")
