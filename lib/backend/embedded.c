// SPDX-License-Identifier: MIT
/*
 * The embedded back end. A device is made, and its engines start, when its first context opens;
 * they stop when its last one closes, so a program that has shut down has no engine.
 */
#include "embedded.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * A process may have hundreds of engines, and the usual 8 MiB each would use up a limit on address
 * space. In the kernel the same code runs on 16 KiB.
 */
#define ENGINE_STACK (256 << 10)

struct engine_thread {
	pthread_t thread;
	struct vdev_device *device;
	unsigned int index;
};

/* A device while it has links. */
struct instance {
	unsigned int links;
	unsigned int started;
	int status_fd;
	struct vdev_device *device;
	struct engine_thread threads[];
};

struct embedded_link {
	struct vrt_link link;
	unsigned int number;
	struct vdev_context *context;
};

/* Guards all that follows. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int device_count;
static struct vdev_config configs[VACCEL_MAX_DEVICES];
static struct instance *instances[VACCEL_MAX_DEVICES];
static char names[VACCEL_MAX_DEVICES][sizeof("embedded device 4294967295")];

static struct vdev_context *context_of(struct vrt_link *link)
{
	return container_of(link, struct embedded_link, link)->context;
}

static int embedded_probe(unsigned int *count, char why[VRT_BACKEND_WHY_SIZE])
{
	int err;

	pthread_mutex_lock(&lock);
	err = vrt_embedded_settings(configs, &device_count, why);
	for (unsigned int i = 0; i < device_count && !err; i++)
		if (!names[i][0])
			snprintf(names[i], sizeof(names[i]), "embedded device %u", i);
	*count = err ? 0 : device_count;
	pthread_mutex_unlock(&lock);
	return err;
}

static const char *embedded_describe(unsigned int device)
{
	return names[device];
}

static void *run_engine(void *argument)
{
	struct engine_thread *engine = argument;

	/*
	 * Linux lets a thread that wakes preempt its waker, which on one CPU would be two switches for
	 * each command. A batch thread does not, so commands gather until the submitter waits.
	 */
	if (vrt_engines_share_cpu && sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	vrt_embedded_set_float_mode();
	vdev_engine_run(engine->device, engine->index);
	return NULL;
}

static void stop_locked(unsigned int number)
{
	struct instance *instance = instances[number];

	vdev_device_stop(instance->device);
	for (unsigned int i = 0; i < instance->started; i++)
		pthread_join(instance->threads[i].thread, NULL);
	vrt_embedded_quiesce_points();
	vdev_device_put(instance->device);
	if (instance->status_fd >= 0)
		close(instance->status_fd);
	free(instance);
	instances[number] = NULL;
}

static int start_locked(unsigned int number)
{
	struct vdev_config config = configs[number];
	struct instance *instance;
	int err;

	instance = calloc(1, sizeof(*instance) + config.engines * sizeof(instance->threads[0]));
	if (!instance)
		return -ENOMEM;
	config.host = &instance->device;
	err = vdev_device_create(&config, &instance->device);
	if (err) {
		free(instance);
		return err;
	}
	instances[number] = instance;
	instance->status_fd = vrt_embedded_status_create();

	for (; instance->started < config.engines; instance->started++) {
		struct engine_thread *engine = &instance->threads[instance->started];
		char name[32];

		engine->device = instance->device;
		engine->index = instance->started;
		snprintf(name, sizeof(name), "vaccel%u/%u", number, engine->index);
		err = vrt_thread_start(&engine->thread, name, ENGINE_STACK, run_engine, engine);
		if (err) {
			stop_locked(number);
			return err;
		}
	}
	return 0;
}

/* The caller's link, or the lock, keeps the instance alive. */
static void publish_status(unsigned int number)
{
	vrt_embedded_status_write(instances[number]->status_fd, number, instances[number]->device);
}

static int open_locked(struct embedded_link *link)
{
	unsigned int number = link->number;
	int err;

	if (number >= device_count)
		return -ENODEV;
	err = instances[number] ? 0 : start_locked(number);
	if (err)
		return err;
	err = vdev_context_open(instances[number]->device, &link->context);
	if (!err)
		instances[number]->links++;
	else if (!instances[number]->links)
		stop_locked(number);
	return err;
}

static int embedded_open(unsigned int device, struct vrt_link **out)
{
	struct embedded_link *link = malloc(sizeof(*link));
	int err;

	if (!link)
		return -ENOMEM;
	*link = (struct embedded_link){ .link.fd = -1, .number = device };
	pthread_mutex_lock(&lock);
	err = open_locked(link);
	pthread_mutex_unlock(&lock);
	if (err)
		free(link);
	else
		*out = &link->link;
	return err;
}

static void embedded_close(struct vrt_link *base)
{
	struct embedded_link *link = container_of(base, struct embedded_link, link);

	vdev_context_close(link->context);
	pthread_mutex_lock(&lock);
	if (!--instances[link->number]->links)
		stop_locked(link->number);
	else
		publish_status(link->number);
	pthread_mutex_unlock(&lock);
	free(link);
}

/* The child has no engines, and their locks may be held: it must not touch its copy at all. */
static void embedded_abandon(struct vrt_link *link __always_unused)
{
}

static int wait_for_points(struct vdev_context *context, struct vaccel_wait *wait)
{
	if (!wait->points)
		return -EFAULT;
	/* Only this library makes the request, so the stride is always this build's. */
	if (wait->stride != sizeof(struct vaccel_point))
		return -EINVAL;
	return vdev_wait(context, wait, (const void *)wait->points);
}

static int serve(struct vdev_context *context, unsigned long code, void *arg)
{
	int err = vdev_request_check(context, code, arg);

	if (err)
		return err;
	switch (code) {
	case VACCEL_IOCTL_BUFFER_REGISTER:
		return vrt_embedded_register(context, arg);
	case VACCEL_IOCTL_BUFFER_IMPORT:
		return vrt_embedded_import(context, arg);
	case VACCEL_IOCTL_WAIT:
		return wait_for_points(context, arg);
	case VACCEL_IOCTL_ARM:
		return vrt_embedded_arm(context, arg);
	case VACCEL_IOCTL_BUFFER_EXPORT:
	case VACCEL_IOCTL_TIMELINE_EXPORT:
	case VACCEL_IOCTL_TIMELINE_IMPORT:
	case VACCEL_IOCTL_SYNC_FILE_EXPORT:
	case VACCEL_IOCTL_SYNC_FILE_IMPORT:
		/* These are objects of the kernel. */
		return -EOPNOTSUPP;
	default:
		return vdev_request(context, code, arg);
	}
}

static int embedded_request(struct vrt_link *link, unsigned long code, void *arg)
{
	int err = serve(context_of(link), code, arg);

	if (code != VACCEL_IOCTL_RING && code != VACCEL_IOCTL_WAIT && code != VACCEL_IOCTL_ARM)
		publish_status(container_of(link, struct embedded_link, link)->number);
	return err;
}

static int embedded_map(struct vrt_link *link, uint64_t offset, size_t size, bool writable,
			void **addr)
{
	return vrt_embedded_map(context_of(link), offset, size, writable, addr);
}

static void embedded_unmap(struct vrt_link *link __always_unused, void *addr,
			   size_t size __always_unused)
{
	vrt_embedded_unmap(addr);
}

static int embedded_share_buffer(struct vrt_link *from, uint32_t handle, struct vrt_link *to,
				 uint32_t *shared)
{
	struct vdev_buffer *buffer = vdev_buffer_find(context_of(from), handle);
	int err;

	if (!buffer)
		return -ENOENT;
	err = vdev_buffer_add(context_of(to), buffer, shared);
	vdev_buffer_put(buffer);
	return err;
}

static int embedded_share_timeline(struct vrt_link *from, uint32_t handle, struct vrt_link *to,
				   struct vaccel_timeline *shared)
{
	struct vdev_timeline *timeline = vdev_timeline_find(context_of(from), handle);
	int err;

	if (!timeline)
		return -ENOENT;
	err = vdev_timeline_add(context_of(to), timeline, shared);
	vdev_timeline_put(timeline);
	return err;
}

static int embedded_export_point(struct vrt_link *link, uint32_t timeline, uint64_t point, int *fd)
{
	return vrt_embedded_export_point(context_of(link), timeline, point, fd);
}

static int embedded_import_point(struct vrt_link *link, int fd, uint64_t point,
				 struct vaccel_timeline *imported)
{
	return vrt_embedded_import_point(context_of(link), fd, point, imported);
}

static bool embedded_run_here(struct vrt_link *base, const struct vaccel_cmd *cmd)
{
	const struct embedded_link *link = container_of(base, struct embedded_link, link);

	return vrt_embedded_run_here(link->context, cmd, configs[link->number].isa);
}

const struct vrt_backend vrt_embedded_backend = {
	.name = "embedded",
	.probe = embedded_probe,
	.describe = embedded_describe,
	.open = embedded_open,
	.close = embedded_close,
	.abandon = embedded_abandon,
	.request = embedded_request,
	.map = embedded_map,
	.unmap = embedded_unmap,
	.share_buffer = embedded_share_buffer,
	.share_timeline = embedded_share_timeline,
	.export_point = embedded_export_point,
	.import_point = embedded_import_point,
	.run_here = embedded_run_here,
};
