# SPDX-License-Identifier: MIT
"""Devices, contexts and the log."""

import contextlib
import errno
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import vaccelrt

from ._enums import QAicDeviceType, QDevStatus, QLogLevel, QStatus

_STATUSES: dict[int | None, QStatus] = {
    errno.EINVAL: QStatus.QS_INVAL,
    errno.EBADF: QStatus.QS_INVAL,
    errno.EBUSY: QStatus.QS_INVAL,
    errno.ENOMEM: QStatus.QS_NOMEM,
    errno.ENOSPC: QStatus.QS_NOSPC,
    errno.ENODEV: QStatus.QS_NODEV,
    errno.ETIMEDOUT: QStatus.QS_TIMEDOUT,
    errno.EOPNOTSUPP: QStatus.QS_UNSUPPORTED,
}


@contextlib.contextmanager
def constructing(name: str) -> Iterator[None]:
    try:
        yield
    except vaccelrt.Error as error:
        raise RuntimeError(f"{name}: {error}") from error


class Logger:
    """The base of the classes that log the cause of a failure. QL_OFF silences one."""

    _level = QLogLevel.QL_ERROR

    def setLogLevel(self, level: QLogLevel) -> QStatus:
        self._level = QLogLevel(level)
        return QStatus.QS_SUCCESS

    def getLogLevel(self) -> QLogLevel:
        return self._level

    def _failed(self, call: str, error: vaccelrt.Error) -> QStatus:
        """Log an error, and return its status. Programs poll with timeouts, so those are quiet."""
        if error.errno != errno.ETIMEDOUT and self._level <= QLogLevel.QL_ERROR:
            sys.stderr.write(f"qaicrt: {call}: {error}\n")
        return _STATUSES.get(error.errno, QStatus.QS_ERROR)


class QIDList(list[int]):
    """Device numbers."""


class Context(Logger):
    """The devices that a program uses: by default, all."""

    def __init__(self, devList: Iterable[int] | None = None) -> None:
        with constructing("Context"):
            present = range(vaccelrt.device_count())
            devices = list(present if devList is None else devList) or list(present)
            if missing := [device for device in devices if device not in present]:
                raise RuntimeError(f"Context: there is no device {missing[0]}, of {len(present)}")
            self._contexts = {device: vaccelrt.Context(device) for device in devices}

    def getId(self) -> int:
        return next(iter(self._contexts.values())).handle

    def _on(self, device: int | None) -> vaccelrt.Context:
        if device is None:
            return next(iter(self._contexts.values()))
        if device not in self._contexts:
            raise RuntimeError(f"device {device} is not in the context {list(self._contexts)}")
        return self._contexts[device]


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
        try:
            return QStatus.QS_SUCCESS, QIDList(range(vaccelrt.device_count()))
        except vaccelrt.Error as error:
            return self._failed("getDeviceIds", error), QIDList()

    def getDeviceInfo(self, devID: int) -> tuple[QStatus, QDevInfo]:
        try:
            info = vaccelrt.device_info(devID)
        except vaccelrt.Error as error:
            return self._failed("getDeviceInfo", error), QDevInfo()
        free = info.memory_total - info.memory_used
        resources = QResourceInfo(info.memory_total >> 20, free >> 20, info.engines, info.engines)
        device = QDevInfo(QDevStatus.QDS_READY, devID, info.name, _DevData(resources))
        return QStatus.QS_SUCCESS, device

    def getResourceInfo(self, devID: int) -> tuple[QStatus, QResourceInfo]:
        status, info = self.getDeviceInfo(devID)
        return status, info.devData.resourceInfo

    def lockDevice(self, devID: int, lock: bool, block: bool) -> QStatus:
        error = vaccelrt.Unsupported(errno.EOPNOTSUPP, "vaccel does not offer this call")
        return self._failed("lockDevice", error)
