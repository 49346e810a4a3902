// SPDX-License-Identifier: MIT
/*
 * qaicrt._core: the classes of QAicApi.hpp, for the package qaicrt to wrap. _core.pyi describes it.
 *
 * Every call into the runtime is made without the GIL, and that includes destructors. A handle's
 * buffers are owned by qaicrt.QBuffer objects, whose addresses and sizes are read at submit().
 */
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <unistd.h>

#include <vaccel-qaic/program.hpp>

namespace nb = nanobind;

namespace qaic::rt::detail {
namespace {

/*
 * Python before 3.14 ends a daemon thread that asks for the GIL during exit, by unwinding its
 * stack. That would abort the process at the first destructor or catch-all, so it sleeps instead.
 */
template <class Acquire> auto takeGil(Acquire acquire)
{
	try {
		return acquire();
	} catch (...) {
		for (;;)
			pause();
	}
}

template <class Function> auto withoutGil(Function function)
{
	struct Released {
		PyThreadState *thread = PyEval_SaveThread();

		~Released()
		{
			takeGil([this] { PyEval_RestoreThread(thread); });
		}
	} released;

	return function();
}

/* A reference to a Python object that any thread may drop. */
std::shared_ptr<void> share(nb::object object)
{
	return { object.release().ptr(), [](PyObject *pointer) {
			PyGILState_STATE state = takeGil(PyGILState_Ensure);

			Py_DECREF(pointer);
			PyGILState_Release(state);
		} };
}

nb::object ownerOf(const Buffer &buffer)
{
	return buffer.owner ? nb::borrow(static_cast<PyObject *>(buffer.owner.get())) : nb::none();
}

/* What a Python object holds of a C++ one. */
template <class Object> struct Ref {
	Ref(std::shared_ptr<Object> pointer) : shared(std::move(pointer))
	{
	}

	Ref(Ref &&) noexcept = default;

	~Ref()
	{
		if (shared)
			withoutGil([this] { shared.reset(); });
	}

	Object *operator->() const
	{
		return shared.get();
	}

	std::shared_ptr<Object> shared;
};

using Handle = Ref<InferenceHandle>;
using Set = Ref<InferenceSet>;

/* What a context has logged during this thread's call. Python decides whether to print it. */
thread_local std::string logged;

nb::bytes toBytes(const std::string &text)
{
	return nb::bytes(text.data(), text.size());
}

/* Make a call that returns a QStatus, and give (status, what it logged). */
template <class Call> nb::tuple outcome(Call call)
{
	logged.clear();
	int status = withoutGil(call);

	return nb::make_tuple(status, toBytes(logged));
}

/* The same for a call that also gives a handle: (outcome, the handle or None). */
template <class Call> nb::tuple taken(Call call)
{
	shInferenceHandle handle;
	nb::tuple result = outcome([&] { return call(handle); });

	return nb::make_tuple(result, handle ? nb::cast(Handle(std::move(handle))) : nb::none());
}

/* Util has no context to log to. */
QStatus logging(const char *call, QStatus status)
{
	if (status)
		logged = std::string(call) + ": " + vaccel_last_error();
	return status;
}

/* A qaicrt.QBuffer as it is now. */
Buffer describe(nb::handle object)
{
	auto fields = nb::cast<nb::tuple>(object.attr("_describe")());
	Buffer buffer({}, share(nb::borrow(object)));

	buffer.type = static_cast<QBufferType>(nb::cast<int>(fields[0]));
	buffer.buf = reinterpret_cast<uint8_t *>(nb::cast<uintptr_t>(fields[1]));
	buffer.size = nb::cast<size_t>(fields[2]);
	buffer.handle = nb::cast<uint64_t>(fields[3]);
	buffer.wideOffset = nb::cast<uint64_t>(fields[4]);
	return buffer;
}

/* If an input with open dimensions is an array of its type and rank, take the array's shape. */
void settleShape(Buffer &buffer, vaccel_model_t model, size_t index)
{
	auto port = sized<vaccel_port_info>();
	auto isOpen = [&] {
		return !vaccel_model_get_port(model, VACCEL_PORT_INPUT, index, &port) &&
		       !port.bytes;
	};
	nb::object layout = ownerOf(buffer).attr("_layout");

	if (layout.is_none() || !withoutGil(isOpen) || nb::cast<uint32_t>(layout[0]) != port.type)
		return;
	auto shape = nb::cast<std::vector<int64_t>>(layout[1]);

	if (port.rank < 0 ? shape.size() > VACCEL_MAX_RANK : shape.size() != size_t(port.rank))
		return;
	buffer.size = nb::cast<size_t>(layout[2]);
	buffer.layout.type = port.type;
	buffer.layout.rank = shape.size();
	std::copy(shape.begin(), shape.end(), buffer.layout.dims);
}

void bindUtil(nb::module_ &module)
{
	module.def("getDeviceIds", [] {
		std::vector<QID> devices;
		nb::tuple result = outcome(
			[&] { return logging("getDeviceIds", Util().getDeviceIds(devices)); });

		return nb::make_tuple(result, devices);
	});
	module.def("getDeviceInfo", [](QID device) {
		QDevInfo info;
		nb::tuple result = outcome([&] {
			return logging("getDeviceInfo", Util().getDeviceInfo(device, info));
		});
		const QResourceInfo &has = info.devData.resourceInfo;

		return nb::make_tuple(result, std::string(info.name),
				      nb::make_tuple(has.dramTotal, has.dramFree, has.nspTotal,
						     has.nspFree));
	});
}

} // namespace

struct Python {
	static void bindContext(nb::module_ &module)
	{
		auto create = [](const std::vector<QID> &devices) -> Ref<Context> {
			auto log = [](QLogLevel, const char *text, void *) { logged = text; };

			return withoutGil([&] { return Context::Factory(nullptr, devices, log); });
		};

		nb::class_<Ref<Context>>(module, "Context")
			.def_static("create", create)
			.def("getId", [](Ref<Context> &self) { return self->on(std::nullopt); });
	}

	static void bindQpc(nb::module_ &module)
	{
		auto create = [](const nb::bytes &bytes, const Symbols &symbols) -> Ref<Qpc> {
			std::string path = bytes.c_str();

			return withoutGil([&] { return Qpc::open(path, symbols); });
		};
		auto mappings = [](Ref<Qpc> &self) {
			nb::list result;

			for (const BufferMappingV2 &each : self->getBufferMappingsV2()) {
				const vaccel_array &array = self->shapes_[0][each.index];

				result.append(nb::make_tuple(
					toBytes(each.bufferName), int(each.ioType), array.bytes,
					each.isPartialBufferAllowed, int(each.dataType), array.type,
					each.dimensions.second));
			}
			return result;
		};

		nb::class_<Ref<Qpc>>(module, "Qpc")
			.def_static("create", create)
			.def("mappings", mappings)
			.def("descriptor",
			     [](Ref<Qpc> &self) { return toBytes(self->descriptor_); });
	}

	static nb::tuple setBuffers(Handle &self, const std::string &call, size_t first, size_t end,
				    const nb::list &objects,
				    const std::optional<std::vector<BufferDimensions>> &dimensions)
	{
		Buffers buffers;

		for (nb::handle object : objects)
			buffers.emplace_back(QBuffer{}, share(nb::borrow(object)));
		return outcome([&] {
			return self->execObj_->set(call.c_str(), first, end, std::move(buffers),
						   dimensions ? &*dimensions : nullptr);
		});
	}

	/* Unlike setBuffers(), this leaves an earlier refusal standing. */
	static void fill(Handle &self, size_t index, nb::object object)
	{
		ExecObj &exec = *self->execObj_;
		Buffer buffer({}, share(std::move(object)));
		std::lock_guard<std::mutex> guard(exec.lock_);

		std::swap(exec.buffers_.at(index), buffer);
	}

	static nb::list buffers(Handle &self)
	{
		nb::list owners;

		for (const Buffer &buffer : self->execObj_->read(self->execObj_->buffers_))
			owners.append(ownerOf(buffer));
		return owners;
	}

	static nb::object result(Handle &self, size_t index)
	{
		Buffer copy = self->execObj_->read(self->execObj_->results_).at(index);
		const vaccel_array &layout = copy.layout;

		if (copy.isMissing())
			return nb::none();
		return nb::make_tuple(nb::bytearray(copy.buf, copy.size), layout.type,
				      std::vector<int64_t>(layout.dims, layout.dims + layout.rank));
	}

	static nb::tuple profile(Handle &self)
	{
		ProfilingInfo info;
		int status = self->execObj()->getProfilingInfo(info);

		return nb::make_tuple(status, info.submitNs, info.startNs, info.endNs,
				      info.activationIndex);
	}

	static void bindHandle(nb::module_ &module)
	{
		nb::class_<Handle>(module, "Handle")
			.def("address", [](Handle &self) { return uintptr_t(self.shared.get()); })
			.def("inference", [](Handle &self) { return self->inference_; })
			.def("id", [](Handle &self) { return self->id_; })
			.def("setBuffers", setBuffers, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
			     nb::arg().none())
			.def("wait",
			     [](Handle &self, uint32_t timeoutMs) {
				     return outcome([&] {
					     return self->execObj_->waitForCompletion(timeoutMs);
				     });
			     })
			.def("fill", fill)
			.def("buffers", buffers)
			.def("result", result)
			.def("profile", profile);
	}

	static Set createSet(Ref<Context> &context, Ref<Qpc> &qpc, std::optional<QID> device,
			     uint32_t depth, uint32_t activations,
			     const std::optional<std::vector<nb::list>> &lists, bool profiling)
	{
		std::optional<std::vector<Buffers>> dmaBufs;

		if (lists) {
			dmaBufs.emplace();
			for (const nb::list &objects : *lists) {
				Buffers &described = dmaBufs->emplace_back();

				for (nb::handle object : objects)
					described.push_back(describe(object));
			}
		}
		return withoutGil([&] {
			return shInferenceSet(new InferenceSet(context.shared, qpc.shared, device,
							       depth, activations, dmaBufs,
							       profiling));
		});
	}

	static Buffers currentBuffers(Handle &handle)
	{
		const Qpc &qpc = *handle->qpc_;
		Buffers current = handle->execObj_->read(handle->execObj_->buffers_);

		for (size_t i = 0; i < current.size(); i++) {
			if (current[i].isMissing())
				continue;
			current[i] = describe(ownerOf(current[i]));
			if (i < qpc.inputs_)
				settleShape(current[i], qpc.model_.handle, i);
		}
		return current;
	}

	static nb::tuple submit(Set &self, Handle &handle, uint64_t id)
	{
		Buffers current = currentBuffers(handle);

		return outcome([&] { return self->queue(handle.shared, id, &current); });
	}

	static nb::tuple getAvailable(Set &self, uint64_t timeoutUs)
	{
		return taken([&](auto &handle) { return self->getAvailable(handle, timeoutUs); });
	}

	static nb::tuple getInferenceHandle(Set &self, nb::handle object)
	{
		Buffer buffer = describe(object);

		return taken([&](auto &handle) { return self->find(buffer, handle); });
	}

	static nb::tuple collect(Set &self, std::optional<uint64_t> id, uint64_t timeoutUs)
	{
		return taken([&](auto &handle) {
			return id ? self->collect("getCompletedId", &*id, timeoutUs, handle) :
				    self->getCompleted(handle, timeoutUs);
		});
	}

	static nb::tuple putCompleted(Set &self, Handle &handle)
	{
		return outcome([&] { return self->putCompleted(handle.shared); });
	}

	static nb::tuple waitForCompletion(Set &self, uint64_t timeoutUs)
	{
		return outcome([&] { return self->waitForCompletion(timeoutUs); });
	}

	/* Python reaches every ExecObj through a handle, so a program's gets one of no set. */
	static Handle createExecObj(Ref<Program> &self, Ref<Context> &context)
	{
		auto handle = std::make_shared<InferenceHandle>();

		handle->execObj_ = ExecObj::Factory(context.shared, self.shared);
		handle->qpc_ = self->qpc_;
		return handle;
	}

	template <QStatus (Program::*method)()> static nb::tuple change(Ref<Program> &self)
	{
		return outcome([&] { return (self.shared.get()->*method)(); });
	}

	static void bindProgram(nb::module_ &module)
	{
		auto create = [](Ref<Context> &context, std::optional<QID> device, Ref<Qpc> &qpc,
				 const std::string &mapping) -> Ref<Program> {
			QAicProgramProperties properties;

			properties.devMapping = mapping.c_str();
			return Program::Factory(context.shared, device, qpc.shared, properties);
		};

		nb::class_<Ref<Program>>(module, "Program")
			.def_static("create", create)
			.def("execObj", createExecObj)
			.def("load", change<&Program::load>)
			.def("unload", change<&Program::unload>)
			.def("activate", change<&Program::activate>)
			.def("deactivate", change<&Program::deactivate>);
	}

	static void bindQueue(nb::module_ &module)
	{
		auto create = [](Ref<Context> &context, std::optional<QID> device) -> Ref<Queue> {
			return Queue::Factory(context.shared, device);
		};
		auto enqueue = [](Ref<Queue> &self, Handle &handle) {
			Buffers current = currentBuffers(handle);

			return outcome(
				[&] { return self->enqueueWith(handle->execObj_, &current); });
		};

		nb::class_<Ref<Queue>>(module, "Queue")
			.def_static("create", create)
			.def("enqueue", enqueue);
	}

	static void bindSet(nb::module_ &module)
	{
		nb::class_<Set>(module, "Set")
			.def_static("create", createSet)
			.def("getAvailable", getAvailable)
			.def("getInferenceHandle", getInferenceHandle)
			.def("submit", submit)
			.def("collect", collect)
			.def("putCompleted", putCompleted)
			.def("waitForCompletion", waitForCompletion);
	}
};

} // namespace qaic::rt::detail

NB_MODULE(_core, module)
{
	using namespace qaic::rt::detail;

	/* A program may exit with objects alive, as in a daemon thread. */
	nb::set_leak_warnings(false);
	bindUtil(module);
	Python::bindContext(module);
	Python::bindQpc(module);
	Python::bindHandle(module);
	Python::bindSet(module);
	Python::bindProgram(module);
	Python::bindQueue(module);
}
