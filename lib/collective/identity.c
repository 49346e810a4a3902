// SPDX-License-Identifier: MIT
/* How ranks know that they belong together: machines, ids and hellos. */
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "comm.h"

#define ID_MAGIC "vaccel1"

/* FNV-1a. */
static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return hash;
}

int vaccel_comm_machine(uint64_t *machine)
{
	static const char boot_path[] = "/proc/sys/kernel/random/boot_id";
	struct {
		char boot[48];
		uint64_t network;
		uint64_t user;
	} facts = { .user = geteuid() };
	struct stat network = { 0 };
	int fd, err;

	VRT_NEED(machine);
	/* A kernel without network namespaces has no such file, and one network. */
	if (stat("/proc/thread-self/ns/net", &network) && errno != ENOENT)
		return vrt_fail(-errno, "cannot tell the network namespace from /proc: %m");
	facts.network = network.st_ino;
	fd = open(boot_path, O_RDONLY | O_CLOEXEC);
	err = fd < 0 || read(fd, facts.boot, sizeof(facts.boot)) < 0 ? -errno : 0;
	if (fd >= 0)
		close(fd);
	if (err)
		return vrt_fail(err, "cannot read %s: %s", boot_path, strerror(-err));
	*machine = hash_bytes(0xcbf29ce484222325, &facts, sizeof(facts));
	return 0;
}

int vcl_make_id(struct vcl_id *id)
{
	*id = (struct vcl_id){ .magic = ID_MAGIC };
	if (getentropy(&id->token, sizeof(id->token)))
		return vrt_fail(-errno, "cannot draw a random id: %m");
	return vaccel_comm_machine(&id->machine);
}

int vaccel_comm_make_id(struct vaccel_comm_id *id)
{
	struct vcl_id ours;

	VRT_NEED(id);
	VRT_TRY(vcl_make_id(&ours));
	*id = (struct vaccel_comm_id){ 0 };
	memcpy(id, &ours, sizeof(ours));
	return 0;
}

int vcl_check_id(const struct vcl_id *id)
{
	if (memcmp(id->magic, ID_MAGIC, sizeof(id->magic)) != 0)
		return vrt_fail(-EINVAL, "the id does not come from vaccel_comm_make_id()");
	return 0;
}

struct vcl_hello vcl_hello_of(const struct vcl_comm *comm)
{
	return (struct vcl_hello){
		.token = comm->token,
		.protocol = VCL_PROTOCOL,
		.has_module = !comm->transport.send && vrt_backend == &vrt_kernel_backend,
		.rank = comm->rank,
		.ranks = comm->ranks,
	};
}

int vcl_check_hello(const struct vcl_comm *comm, const struct vcl_hello *hello)
{
	if (hello->protocol != VCL_PROTOCOL)
		return vrt_fail(-EPROTO, "another rank has another version of vaccel");
	if (hello->token != comm->token)
		return vrt_fail(-EPROTO, "rank %d has another id", hello->rank);
	if (hello->ranks != comm->ranks)
		return vrt_fail(-EPROTO, "rank %d counts %d ranks, and rank %d counts %d",
				hello->rank, hello->ranks, comm->rank, comm->ranks);
	if (hello->has_module != vcl_hello_of(comm).has_module)
		return vrt_fail(-EPROTO,
				"ranks %d and %d have different back ends; set VACCEL_BACKEND",
				hello->rank, comm->rank);
	return 0;
}
