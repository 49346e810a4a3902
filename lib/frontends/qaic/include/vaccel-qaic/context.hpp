/* SPDX-License-Identifier: MIT */
/* Devices, contexts and the log. */
#ifndef VACCEL_QAIC_CONTEXT_HPP
#define VACCEL_QAIC_CONTEXT_HPP

#include <atomic>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <vaccel/runtime.h>

#include "checker.hpp"
#include "types.hpp"

namespace qaic::rt {

namespace detail {

/* The Python module, which needs more than the vendor's signatures let through. */
struct Python;

/* Owns one of the runtime's handles. */
template <int (*destroy)(uint64_t)> struct Owned {
	Owned() = default;
	Owned(const Owned &) = delete;
	Owned &operator=(const Owned &) = delete;

	~Owned()
	{
		if (handle)
			destroy(handle);
	}

	uint64_t handle = 0;
};

/* One of the runtime's structures that begin with their size. */
template <class Struct> Struct sized()
{
	Struct result{};

	result.size = sizeof(result);
	return result;
}

inline void require(int err, const char *what)
{
	if (err)
		throw std::runtime_error(std::string(what) + ": " + vaccel_last_error());
}

inline QStatus statusOf(int err)
{
	switch (-err) {
	case 0:
		return QS_SUCCESS;
	case EINVAL:
	case EBADF:
	case EBUSY:
		return QS_INVAL;
	case ENOMEM:
		return QS_NOMEM;
	case ENOSPC:
		return QS_NOSPC;
	case ENODEV:
		return QS_NODEV;
	case ETIMEDOUT:
		return QS_TIMEDOUT;
	case EOPNOTSUPP:
		return QS_UNSUPPORTED;
	default:
		return QS_ERROR;
	}
}

} // namespace detail

class Util {
public:
	/* These headers are compiled against the library, so they always agree. */
	QStatus checkLibraryVersion() const
	{
		return QS_SUCCESS;
	}

	QStatus getDeviceIds(std::vector<QID> &devList) const
	{
		int count = 0, err = vaccel_device_count(&count);

		devList.clear();
		for (QID device = 0; device < count; device++)
			devList.push_back(device);
		return detail::statusOf(err);
	}

	QStatus getDeviceInfo(QID devID, QDevInfo &devInfo) const
	{
		auto info = detail::sized<vaccel_device_info>();
		int err = vaccel_device_get_info(devID, &info);
		auto engines = static_cast<uint8_t>(info.engines);

		devInfo = { err ? QDS_ERROR : QDS_READY, devID, {}, {} };
		devInfo.devData.resourceInfo = { info.memory_total >> 20,
						 (info.memory_total - info.memory_used) >> 20,
						 engines, engines };
		std::snprintf(devInfo.name, sizeof(devInfo.name), "%s", err ? "" : info.name);
		return detail::statusOf(err);
	}

	QStatus getResourceInfo(QID devID, QResourceInfo &resourceInfo) const
	{
		QDevInfo info;
		QStatus status = getDeviceInfo(devID, info);

		resourceInfo = info.devData.resourceInfo;
		return status;
	}
};

class Context;
using shContext = std::shared_ptr<Context>;
using LogCallback = std::function<void(QLogLevel level, const char *text, void *userData)>;

/* The devices that a program uses: with none listed, all. */
class Context {
public:
	static shContext Factory(const QAicContextProperties_t *, std::vector<QID> devList = {},
				 LogCallback log = nullptr, void *logUserData = nullptr)
	{
		if (devList.empty() && Util().getDeviceIds(devList))
			detail::require(-ENODEV, "Context");
		return shContext(new Context(std::move(devList), std::move(log), logUserData));
	}

	QStatus setLogLevel(QLogLevel level)
	{
		level_ = level;
		return QS_SUCCESS;
	}

	QLogLevel getLogLevel() const
	{
		return level_;
	}

	QAicContextID getId() const
	{
		return static_cast<QAicContextID>(contexts_[0].handle);
	}

	const std::string objName() const
	{
		return objNameCstr();
	}

	const char *objNameCstr() const
	{
		return "Context";
	}

private:
	friend class ExecObj;
	friend class InferenceSet;
	friend class Program;
	friend class Queue;
	friend struct detail::Python;

	Context(std::vector<QID> devices, LogCallback log, void *logUserData)
		: devices_(std::move(devices)), contexts_(devices_.size()), log_(std::move(log)),
		  logUserData_(logUserData)
	{
		for (size_t i = 0; i < devices_.size(); i++)
			detail::require(vaccel_context_create(devices_[i], &contexts_[i].handle),
					"Context");
	}

	vaccel_context_t on(std::optional<QID> device) const
	{
		for (size_t i = 0; i < devices_.size(); i++)
			if (devices_[i] == device.value_or(devices_[i]))
				return contexts_[i].handle;
		throw std::runtime_error("device " + std::to_string(device.value_or(0)) +
					 " is not in the context");
	}

	/* Log an error, and return its status. Programs poll with timeouts, so those are quiet. */
	QStatus report(const char *call, int err, const char *cause = nullptr) const
	{
		if (err && err != -ETIMEDOUT && level_ <= QL_ERROR) {
			auto text = std::string(call) + ": " +
				    (cause ? cause : vaccel_last_error());

			if (log_)
				log_(QL_ERROR, text.c_str(), logUserData_);
			else
				std::fprintf(stderr, "qaic: %s\n", text.c_str());
		}
		return detail::statusOf(err);
	}

	std::vector<QID> devices_;
	std::vector<detail::Owned<vaccel_context_destroy>> contexts_;
	LogCallback log_;
	void *logUserData_;
	std::atomic<QLogLevel> level_{ QL_ERROR };
};

} // namespace qaic::rt

#endif
