// SPDX-License-Identifier: MIT
/* Every function of c10::vaccel once. streams.cpp shows what they do to PyTorch's operators. */
#include <sstream>

#include <c10/vaccel/VaccelGuard.h>

using namespace c10::vaccel;

#define EXPECT(condition) TORCH_CHECK(condition, "line ", __LINE__, ": " #condition)

namespace {

template <typename Error, typename Work> bool throws(Work work)
{
	try {
		work();
	} catch (const Error &) {
		return true;
	}
	return false;
}

void errors()
{
	check(0);
	EXPECT(check_done(0) && !check_done(-EAGAIN));
	EXPECT(throws<c10::AcceleratorError>([] { check_done(-EIO); }));
	EXPECT(throws<c10::OutOfMemoryError>([] { throw_error(-ENOMEM); }));
}

void devices()
{
	EXPECT(device_count() == 2 && device_type() == kVaccel && device_info(1).engines > 0);
	set_device(1);
	EXPECT(current_device() == 1 && resolve_device(-1) == 1 && resolve_device(0) == 0);
	set_device(0);
	EXPECT(throws<c10::Error>([] { set_device(2); }));
	EXPECT(throws<c10::Error>([] { device_synchronize(2); }));
}

void streams()
{
	const VaccelStream stream = getStreamFromPool(true, 1);
	const c10::Stream generic = stream;
	const c10::StreamData3 packed = stream.pack3();
	std::ostringstream text;
	vaccel_gate_t gate;

	EXPECT(stream.device() == c10::Device(stream.device_type(), 1));
	EXPECT(stream.device_index() == 1 && stream.id() == generic.id());
	EXPECT(VaccelStream(VaccelStream::UNCHECKED, generic).unwrap() == generic);
	EXPECT(VaccelStream::unpack3(packed.stream_id, 1, packed.device_type) == stream);
	EXPECT(getStreamFromExternal(stream.stream()) == stream);
	EXPECT(stream.priority() == std::get<1>(VaccelStream::priority_range()));
	EXPECT(getStreamFromPool(-1).priority() == -1 && getStreamFromPool(true, 1) != stream);
	text << stream;
	EXPECT(text.str() == c10::str(generic));

	check(vaccel_stream_hold(stream, &gate));
	EXPECT(!stream.query());
	check(vaccel_gate_release(gate));
	stream.synchronize();
	EXPECT(stream.query());
}

void captures()
{
	const VaccelStream stream = getStreamFromPool();

	EXPECT(!stream.is_capturing() && !stream.capture_info().id);
	EXPECT(throws<c10::AcceleratorError>([] { throw_error(-EILSEQ); }));
}

void guards()
{
	const VaccelStream usual = getDefaultVaccelStream(), stream = getStreamFromPool();

	{
		const VaccelStreamGuard guard(stream);

		EXPECT(guard.original_stream() == usual && guard.current_stream() == stream);
	}
	{
		const OptionalVaccelStreamGuard unset, guard(stream);

		EXPECT(!unset.original_stream() && !unset.current_stream());
		EXPECT(guard.original_stream() == usual && guard.current_stream() == stream);
	}
	setCurrentVaccelStream(stream);
	{
		const VaccelMultiStreamGuard guard(usual);

		EXPECT(getCurrentVaccelStream() == usual);
	}
	EXPECT(getCurrentVaccelStream() == stream);
	setCurrentVaccelStream(usual);
}

} // namespace

/* Returns what failed, or NULL. */
extern "C" const char *call_everything()
{
	static std::string failure;

	try {
		errors();
		devices();
		streams();
		captures();
		guards();
	} catch (const std::exception &error) {
		failure = error.what();
		return failure.c_str();
	}
	return nullptr;
}
