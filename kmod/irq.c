// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The completion interrupt. No wire leads to an interrupt controller, so an irq_work plays the
 * edge: it runs in hard interrupt context and enters the ordinary flow handler of a line of ours.
 */
#include <linux/interrupt.h>
#include <linux/irq.h>

#include "driver.h"

static void vaccel_irq_pulse(struct irq_work *work)
{
	generic_handle_irq_safe(container_of(work, struct vaccel_device, pulse)->irq);
}

static void vaccel_irq_pulse_late(struct work_struct *work)
{
	irq_work_queue(&container_of(work, struct vaccel_device, late_pulse.work)->pulse);
}

void vdev_host_raise(void *host)
{
	struct vaccel_device *device = host;
	unsigned int delay_ms = READ_ONCE(device->irq_delay_ms);

	if (unlikely(delay_ms))
		queue_delayed_work(system_dfl_wq, &device->late_pulse, msecs_to_jiffies(delay_ms));
	else
		irq_work_queue(&device->pulse);
}

int vaccel_irq_create(struct vaccel_device *device)
{
	/* With this module as the owner, request_irq() would pin the module to itself. */
	device->irq = __irq_alloc_descs(-1, 1, 1, NUMA_NO_NODE, NULL, NULL);
	if (device->irq < 0)
		return device->irq;

	/* The edge flow runs the handler again for a pulse that comes while it is running. */
	irq_set_chip_and_handler_name(device->irq, &dummy_irq_chip, handle_edge_irq, "edge");
	irq_modify_status(device->irq, IRQ_NOREQUEST, IRQ_NOPROBE);
	device->pulse = IRQ_WORK_INIT_HARD(vaccel_irq_pulse);
	INIT_DELAYED_WORK(&device->late_pulse, vaccel_irq_pulse_late);
	return 0;
}

void vaccel_irq_destroy(struct vaccel_device *device)
{
	cancel_delayed_work_sync(&device->late_pulse);
	irq_work_sync(&device->pulse);
	irq_free_desc(device->irq);
}

static irqreturn_t vaccel_irq_handler(int irq, void *vdev)
{
	vdev_interrupt(vdev);
	return IRQ_HANDLED;
}

/* Nothing would resend an edge that came while the line was suspended. */
int vaccel_irq_request(struct vaccel_device *device)
{
	return request_irq(device->irq, vaccel_irq_handler, IRQF_NO_SUSPEND, device->name,
			   device->vdev);
}

void vaccel_irq_free(struct vaccel_device *device)
{
	if (irq_has_action(device->irq))
		free_irq(device->irq, device->vdev);
}
