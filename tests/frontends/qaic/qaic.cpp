// SPDX-License-Identifier: MIT
// QAicApi.hpp. The kernel's harness is not C++, so this prints its own TAP.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "QAicApi.hpp"
#include "qaicapihpp/QAicApiDataTypes.hpp"
#include <acl/acl.h>

using namespace qaic::rt;

#define CHECK(condition)  \
	((condition) ?    \
		 void() : \
		 throw std::logic_error("line " + std::to_string(__LINE__) + ": " #condition))
#define OK(call) CHECK((call) == QS_SUCCESS)

namespace {

using Floats = std::array<float, 8>;

template <class Array> QBuffer bufferOf(Array &array)
{
	return { sizeof(array), reinterpret_cast<uint8_t *>(array.data()) };
}

shInferenceSet makeSet(const std::string &model, uint32_t size, uint32_t activations,
		       bool profiling = false)
{
	auto context = Context::Factory(nullptr, { 0 });

	context->setLogLevel(QL_OFF);
	return InferenceSet::Factory(context, Qpc::Factory(MODELS "/" + model), 0, size,
				     activations, nullptr, profiling);
}

void mappingsDescribeTheModel()
{
	auto mappings = Qpc::Factory(MODELS "/mixed")->getBufferMappings();

	CHECK(mappings.size() == 6 && mappings[2].bufferName == "l" && mappings[2].size == 32);
	CHECK(mappings[2].ioType == BUFFER_IO_TYPE_INPUT && mappings[3].index == 3);
	CHECK(mappings[3].ioType == BUFFER_IO_TYPE_OUTPUT);
	CHECK(mappings[3].dataType == BUFFER_DATA_TYPE_FLOAT16);
	try {
		Qpc::Factory(MODELS);
	} catch (const std::runtime_error &error) {
		CHECK(std::strstr(error.what(), "no .onnx file"));
		return;
	}
	CHECK(!"a directory with no model was accepted");
}

void devicesAndContextsDescribeThemselves()
{
	auto context = Context::Factory(nullptr), other = Context::Factory(nullptr);
	QResourceInfo resources;
	QDevInfo info;

	OK(Util().checkLibraryVersion());
	CHECK(Util().getDeviceInfo(99, info) == QS_NODEV && info.devStatus == QDS_ERROR);
	OK(Util().getDeviceInfo(0, info));
	OK(Util().getResourceInfo(0, resources));
	CHECK(info.devStatus == QDS_READY && info.qid == 0 && info.name[0]);
	CHECK(resources.nspTotal > 0 && resources.dramTotal == info.devData.resourceInfo.dramTotal);
	CHECK(context->getId() != other->getId() && context->objName() == context->objNameCstr());
	OK(context->setLogLevel(QL_WARN));
	CHECK(context->getLogLevel() == QL_WARN && other->getLogLevel() == QL_ERROR);
}

void aModelInMemoryRunsInAVectorsBuffers()
{
	std::ifstream file(MODELS "/affine/affine.onnx", std::ios::binary);
	std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
	auto qpc = Qpc::Factory(bytes.data(), bytes.size());
	auto set = InferenceSet::Factory(Context::Factory(nullptr), qpc, 0, 1, 1,
					 InferenceSetProperties::defaultProperties());
	auto vector = InferenceVector::Factory(qpc->getBufferMappingsDma());
	Floats x{ 1, 2, 3 }, y{};
	shInferenceHandle handle;

	CHECK(vector->setBuffers({ bufferOf(x) }) == QS_INVAL);
	OK(vector->setBuffers({ bufferOf(x), bufferOf(y) }));
	OK(set->getAvailable(handle));
	OK(handle->execObj()->setData(vector->getVector()));
	OK(set->submit(handle));
	OK(set->waitForCompletion());
	CHECK(y[0] == 3 && y[2] == 7);
}

void aHandleGoesRoundBesideAcl()
{
	CHECK(!aclInit(nullptr) && !aclrtSetDevice(0));
	auto set = makeSet("affine", 1, 1, true);
	Floats x{ 1, 2, 3 }, y{};
	shInferenceHandle handle, other;
	ProfilingInfo times;

	CHECK(!aclrtResetDevice(0) && !aclFinalize());
	OK(set->getAvailable(handle));
	CHECK(set->getAvailable(other, 1000) == QS_TIMEDOUT && !other);
	OK(handle->setInputBuffers({ bufferOf(x) }));
	OK(handle->setOutputBuffers({ bufferOf(y) }));
	for (uint32_t id = 7; id < 10; id++) {
		x[0] = id;
		OK(set->submit(handle, id));
		CHECK(set->putCompleted(handle) == QS_INVAL);
		CHECK(set->getCompletedId(other, 1, 1000) == QS_TIMEDOUT);
		OK(set->getCompletedId(other, id));
		OK(set->putCompleted(other));
		CHECK(other == handle && handle->id() == id && y[0] == 2 * id + 1 && y[2] == 7);
	}
	OK(handle->execObj()->getProfilingInfo(times));
	CHECK(0 < times.submitNs && times.submitNs <= times.startNs && times.startNs < times.endNs);
}

void waitingFillsAVector()
{
	auto vector = InferenceVector::Factory(Qpc::Factory(MODELS "/affine"));
	auto set = makeSet("affine", 1, 1);

	for (int round = 0; round < 3; round++) {
		reinterpret_cast<float *>(vector->getVector()[0].buf)[0] = round;
		OK(set->submit(vector));
		OK(set->waitForCompletion());
		CHECK(reinterpret_cast<float *>(vector->getVector()[1].buf)[0] == 2 * round + 1);
	}
}

void dimensionsSettleAnOpenShape()
{
	auto set = makeSet("open", 1, 1);
	Floats x{ 0, 1, 2, 3, 4, 5, 6, 7 }, expected{ 0, 4, 1, 5, 2, 6, 3, 7 };
	std::vector<QBuffer> buffers;
	shInferenceHandle handle;

	OK(set->getAvailable(handle));
	OK(handle->setInputBuffers({ bufferOf(x) }));
	OK(handle->setBufferDimensions({ { 4, { 2, 4 } }, { 4, { 4, 2 } } }));
	OK(set->submit(handle));
	OK(set->getCompleted(handle));
	OK(set->putCompleted(handle));
	OK(handle->execObj()->getData(buffers));
	CHECK(buffers[1].size == sizeof(expected));
	CHECK(std::equal(expected.begin(), expected.end(),
			 reinterpret_cast<float *>(buffers[1].buf)));
}

void failuresDoNotDrainASet()
{
	auto set = makeSet("lookup", 2, 1);
	std::array<int64_t, 2> index{ 0, 99 };
	std::array<float, 2> values[2];
	shInferenceHandle handles[2];

	for (int round = 0; round < 10; round++) {
		QBuffer input = bufferOf(index);

		input.size -= round % 2;
		OK(set->getAvailable(handles[0]));
		OK(handles[0]->setBuffers({ input, bufferOf(values[0]) }));
		CHECK(set->submit(handles[0]) == (round % 2 ? QS_INVAL : QS_SUCCESS));
		CHECK(round % 2 || set->getCompleted(handles[0]) == QS_ERROR);
		if (round > 5)
			OK(set->putCompleted(handles[0]));
	}
	for (int i = 0; i < 2; i++) {
		index = { i, 3 };
		OK(set->getAvailable(handles[i]));
		OK(handles[i]->setBuffers({ bufferOf(index), bufferOf(values[i]) }));
		OK(set->submit(handles[i]));
	}
	OK(set->waitForCompletion());
	CHECK(values[0][0] == 10 && values[1][0] == 11 && values[1][1] == 13);
}

// Another device's buffer: the driver exports a real dma-buf, and the embedded device takes a memfd.
int makeDmaBuf(size_t size)
{
	void *memory;
	int fd;

	CHECK(!vaccel_malloc(VACCEL_CURRENT, size, VACCEL_MEMORY_DEDICATED, &memory));
	if (vaccel_export(memory, &fd)) {
		fd = memfd_create("buffers", MFD_ALLOW_SEALING);
		CHECK(!ftruncate(fd, size) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	}
	vaccel_free(memory);
	return fd;
}

void theNextHandleHasTheBuffersOfAFailedInference()
{
	for (bool putBack : { false, true }) {
		auto set = makeSet("lookup", 1, 1);
		std::array<int64_t, 2> index{ 0, 99 };
		std::array<float, 2> values{};
		shInferenceHandle handle;

		OK(set->getAvailable(handle));
		OK(handle->setBuffers({ bufferOf(index), bufferOf(values) }));
		OK(set->submit(handle));
		CHECK(set->getCompleted(handle) == QS_ERROR);
		if (putBack)
			OK(set->putCompleted(handle));
		OK(set->getAvailable(handle));
		index[1] = 3;
		OK(set->submit(handle));
		OK(set->waitForCompletion());
		CHECK(values[0] == 10 && values[1] == 13);
	}
}

void dmaBufsAreUsedInPlace()
{
	int fd = makeDmaBuf(4096), alias = dup(fd);
	std::vector<std::vector<QBuffer>> buffers;
	shInferenceHandle handle;

	auto *memory = static_cast<float *>(mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, fd, 0));
	auto part = [](int fd, uint32_t offset) {
		return QBuffer{ 32, nullptr, static_cast<uint64_t>(fd), offset,
				QBUFFER_TYPE_DMABUF };
	};

	buffers = { { part(fd, 0), part(fd, 64) }, { part(fd, 128), part(fd, 192) } };
	auto set = InferenceSet::Factory(Context::Factory(nullptr), Qpc::Factory(MODELS "/affine"),
					 0, 2, 1, buffers);
	close(fd);
	memory[32] = 20;
	OK(set->getInferenceHandle(part(alias, 128), handle));
	OK(set->submit(handle));
	OK(set->waitForCompletion());
	CHECK(memory[48] == 41 && memory[16] == 0);
	CHECK(set->getInferenceHandle(part(alias, 1024), handle) == QS_ERROR);
	CHECK(set->getInferenceHandle(handle, QBuffer{}) == QS_INVAL);
}

// Every thread collects whichever inference is ready, so a mix-up would show in its output.
void eightThreadsLoseNothing()
{
	const char *backend = getenv("VACCEL_BACKEND");
	uint32_t total = backend && !std::strcmp(backend, "kernel") ? 2000 : 100000;
	std::vector<std::atomic<int>> seen(total);
	std::vector<std::thread> threads;
	auto set = makeSet("affine", 4, 2);
	auto run = [&](uint32_t first) {
		std::vector<QBuffer> buffers;
		shInferenceHandle handle;
		Floats x;

		for (uint32_t id = first; id < total; id += 8) {
			x.fill(id);
			OK(set->getAvailable(handle));
			OK(handle->setInputBuffers({ bufferOf(x) }));
			OK(set->submit(handle, id));
			OK(set->getCompleted(handle));
			OK(set->putCompleted(handle));
			OK(handle->getBuffers(buffers));
			CHECK(reinterpret_cast<float *>(buffers[1].buf)[7] == 2 * handle->id() + 1);
			seen.at(handle->id())++;
		}
	};

	threads.reserve(8);
	for (uint32_t first = 0; first < 8; first++)
		threads.emplace_back(run, first);
	for (auto &thread : threads)
		thread.join();
	CHECK(std::all_of(seen.begin(), seen.end(), [](auto &count) { return count == 1; }));
}

void aProgramRunsWithTheDimensionsOfItsMappings()
{
	auto context = Context::Factory(nullptr, { 0 });
	auto qpc = Qpc::Factory(MODELS "/affine");
	auto program = Program::Factory(context, 0, qpc);
	auto exec = ExecObj::Factory(context, program);
	auto queue = Queue::Factory(context, 0);
	BufferIdentifiers identifiers(qpc->getBufferMappingsV2());
	const BufferIdentifier &output = identifiers.getBufferIdentifierVec().at(1);
	Floats x = { 1, 2 }, y = {};
	QData descriptor;

	CHECK(output.getBufferIndex() == 1 && output.getBufferName() == "y");
	OK(qpc->getIoDescriptor(&descriptor));
	CHECK(memmem(descriptor.data, descriptor.size, "default", 7));
	OK(program->load());
	OK(program->activate());
	OK(exec->setData({ bufferOf(x), bufferOf(y) }, identifiers.getBufferSizeDimensionPair()));
	OK(queue->enqueue(exec));
	OK(exec->waitForCompletion());
	CHECK(y[0] == 3 && y[1] == 5);
	OK(program->deactivate());
	context->setLogLevel(QL_OFF);
	CHECK(queue->enqueue(exec) == QS_INVAL);
	OK(program->unload());
}

} // namespace

int main()
{
#define CASE(name) std::pair<const char *, void (*)()>(#name, name)
	const std::array cases = {
		CASE(mappingsDescribeTheModel),
		CASE(aHandleGoesRoundBesideAcl),
		CASE(waitingFillsAVector),
		CASE(aProgramRunsWithTheDimensionsOfItsMappings),
		CASE(dimensionsSettleAnOpenShape),
		CASE(failuresDoNotDrainASet),
		CASE(theNextHandleHasTheBuffersOfAFailedInference),
		CASE(dmaBufsAreUsedInPlace),
		CASE(eightThreadsLoseNothing),
		CASE(devicesAndContextsDescribeThemselves),
		CASE(aModelInMemoryRunsInAVectorsBuffers),
	};
	int number = 0, failures = 0;

	std::cout << "TAP version 13\n1.." << cases.size() << std::endl;
	for (const auto &[name, run] : cases) {
		alarm(300);
		try {
			run();
		} catch (const std::exception &error) {
			std::cout << "# " << error.what() << "\nnot ";
			failures++;
		}
		std::cout << "ok " << ++number << " " << name << std::endl;
	}
	return failures != 0;
}
