// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Telling the operator of a fault: a line in the log, a devcoredump and a uevent. An engine may not
 * allocate, so it leaves the last two to a worker.
 */
#include <linux/devcoredump.h>
#include <linux/vmalloc.h>

#include "driver.h"

#define DUMP_SIZE 1024

void vdev_host_report_fault(void *host, const struct vdev_fault *fault)
{
	struct vaccel_device *device = host;
	struct vaccel_reports *reports = &device->reports;
	bool allowed;

	/* Any user can cause faults. Without the lock, __ratelimit() could drop one of two. */
	spin_lock(&reports->lock);
	allowed = __ratelimit(&reports->limit);
	if (allowed)
		kfifo_in(&reports->faults, fault, 1);
	spin_unlock(&reports->lock);
	if (!allowed)
		return;

	pr_warn("%s: context %llu, queue %u: %s\n", device->name, fault->context,
		fault->status.queue, fault->status.why);
	queue_work(system_dfl_wq, &reports->work);
}

/* The kernel keeps a device's first dump, and drops later ones until that is cleared. */
static void vaccel_report_dump(struct vaccel_device *device, const struct vdev_fault *fault)
{
	const struct vaccel_queue_status *status = &fault->status;
	char *text = vmalloc(DUMP_SIZE);
	int length;

	if (!text)
		return;
	length = scnprintf(text, DUMP_SIZE,
			   "device: %s\ncontext: %llu\nqueue: %u\nerror: %d\nwhy: %s\n"
			   "address: 0x%llx\npoint: %llu\nsubmitted: %llu\nlist index: %u\n"
			   "command: %*ph\n",
			   device->name, fault->context, status->queue, status->error, status->why,
			   status->addr, status->point, fault->submitted, status->list_index,
			   (int)sizeof(fault->cmd), &fault->cmd);
	dev_coredumpv(&device->pdev->dev, text, length, GFP_KERNEL);
}

static void vaccel_report_uevent(struct vaccel_device *device, const struct vdev_fault *fault)
{
	char context[40], queue[32], error[32];
	char *variables[5] = { "VACCEL_EVENT=fault", context, queue, error, NULL };

	snprintf(context, sizeof(context), "VACCEL_CONTEXT=%llu", fault->context);
	snprintf(queue, sizeof(queue), "VACCEL_QUEUE=%u", fault->status.queue);
	snprintf(error, sizeof(error), "VACCEL_ERRNO=%d", -fault->status.error);

	mutex_lock(&device->lock);
	if (device->node)
		kobject_uevent_env(&device->node->kobj, KOBJ_CHANGE, variables);
	mutex_unlock(&device->lock);
}

static void vaccel_reports_send(struct work_struct *work)
{
	struct vaccel_device *device = container_of(work, struct vaccel_device, reports.work);
	struct vaccel_reports *reports = &device->reports;
	struct vdev_fault fault;

	while (kfifo_out_spinlocked_noirqsave(&reports->faults, &fault, 1, &reports->lock)) {
		/* First, so that whoever hears the uevent finds the dump. */
		vaccel_report_dump(device, &fault);
		vaccel_report_uevent(device, &fault);
	}
}

void vaccel_reports_init(struct vaccel_reports *reports)
{
	spin_lock_init(&reports->lock);
	ratelimit_default_init(&reports->limit);
	INIT_KFIFO(reports->faults);
	INIT_WORK(&reports->work, vaccel_reports_send);
}

/* The engines have stopped, and the device's lock is not held. */
void vaccel_reports_flush(struct vaccel_reports *reports)
{
	flush_work(&reports->work);
}
