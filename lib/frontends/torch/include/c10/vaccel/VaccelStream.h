/* SPDX-License-Identifier: MIT */
#pragma once

#include <algorithm>
#include <ostream>
#include <tuple>

#include <c10/core/Stream.h>
#include <c10/vaccel/VaccelFunctions.h>

namespace c10::vaccel {

/* A c10::Stream that is known to be vaccel's. It owns nothing, and is cheap to copy. */
class VaccelStream {
public:
	enum Unchecked {
		UNCHECKED
	};

	explicit VaccelStream(Stream stream) : stream_(stream)
	{
		TORCH_CHECK(stream.device_type() == vaccel::device_type(),
			    "Expected a vaccel stream, but got ", stream);
	}

	explicit VaccelStream(Unchecked, Stream stream) : stream_(stream)
	{
	}

	bool operator==(const VaccelStream &other) const noexcept
	{
		return stream_ == other.stream_;
	}

	bool operator!=(const VaccelStream &other) const noexcept
	{
		return stream_ != other.stream_;
	}

	operator vaccel_stream_t() const
	{
		return stream();
	}

	operator Stream() const
	{
		return stream_;
	}

	DeviceType device_type() const
	{
		return stream_.device_type();
	}

	DeviceIndex device_index() const
	{
		return stream_.device_index();
	}

	Device device() const
	{
		return stream_.device();
	}

	StreamId id() const
	{
		return stream_.id();
	}

	bool query() const
	{
		return check_done(vaccel_stream_query(stream()));
	}

	void synchronize() const
	{
		check(vaccel_stream_synchronize(stream(), VACCEL_FOREVER));
	}

	/* The graph capture that the stream is in; all zero if it is in none. */
	vaccel_capture_info capture_info() const
	{
		vaccel_capture_info info = {};

		info.size = sizeof(info);
		if (vaccel_capture_count())
			check(vaccel_capture_get_info(stream(), &info));
		return info;
	}

	bool is_capturing() const
	{
		return capture_info().status != VACCEL_CAPTURE_NONE;
	}

	/* As in CUDA, a lower number is more urgent: the runtime's priority, negated. */
	int priority() const
	{
		return -info(stream()).priority;
	}

	/* The runtime's handle. */
	vaccel_stream_t stream() const
	{
		vaccel_stream_t handle;

		check(vaccel_stream_from_id(device_index(), id(), &handle));
		return handle;
	}

	Stream unwrap() const
	{
		return stream_;
	}

	StreamData3 pack3() const
	{
		return stream_.pack3();
	}

	static VaccelStream unpack3(StreamId id, DeviceIndex device, DeviceType type)
	{
		return VaccelStream(Stream::unpack3(id, device, type));
	}

	/* The least and the most urgent priority. */
	static std::tuple<int, int> priority_range()
	{
		return { 0, -device_info().max_priority };
	}

private:
	friend VaccelStream getStreamFromExternal(vaccel_stream_t handle);

	static vaccel_stream_info info(vaccel_stream_t handle)
	{
		vaccel_stream_info info = {};

		info.size = sizeof(info);
		check(vaccel_stream_get_info(handle, &info));
		return info;
	}

	Stream stream_;
};

/* Any stream of the runtime. Whoever made it keeps it alive. */
inline VaccelStream getStreamFromExternal(vaccel_stream_t handle)
{
	const vaccel_stream_info info = VaccelStream::info(handle);

	return VaccelStream(Stream(Stream::UNSAFE, Device(device_type(), info.device), info.id));
}

/* The pool's next stream. A priority out of range becomes the nearest in it. */
inline VaccelStream getStreamFromPool(int priority, DeviceIndex device = -1)
{
	const int urgency = -std::clamp(priority, -device_info(device).max_priority, 0);
	vaccel_stream_t handle;

	check(vaccel_stream_from_pool(resolve_device(device), urgency, &handle));
	return getStreamFromExternal(handle);
}

inline VaccelStream getStreamFromPool(bool isHighPriority = false, DeviceIndex device = -1)
{
	return getStreamFromPool(isHighPriority ? -device_info(device).max_priority : 0, device);
}

inline VaccelStream getDefaultVaccelStream(DeviceIndex device = -1)
{
	vaccel_stream_t handle;

	check(vaccel_stream_get_default(resolve_device(device), &handle));
	return getStreamFromExternal(handle);
}

inline VaccelStream getCurrentVaccelStream(DeviceIndex device = -1)
{
	vaccel_stream_t handle;

	check(vaccel_stream_get_current(resolve_device(device), &handle));
	return getStreamFromExternal(handle);
}

/* Make @stream current on its device. The current device stays as it is. */
inline void setCurrentVaccelStream(VaccelStream stream)
{
	check(vaccel_stream_set_current(stream));
}

inline std::ostream &operator<<(std::ostream &out, const VaccelStream &stream)
{
	return out << stream.unwrap();
}

} // namespace c10::vaccel

template <> struct std::hash<c10::vaccel::VaccelStream> {
	size_t operator()(c10::vaccel::VaccelStream stream) const noexcept
	{
		return std::hash<c10::Stream>{}(stream.unwrap());
	}
};
