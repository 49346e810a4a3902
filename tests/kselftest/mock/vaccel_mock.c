// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Plays a GPU's driver, for the tests: an exporter that moves and clears its memory, an importer
 * whose DMA is not coherent, and a suspend that needs a fence. It serves one test at a time.
 */
#include <linux/dma-buf.h>
#include <linux/dma-map-ops.h>
#include <linux/dma-resv.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/sync_file.h>
#include <linux/version.h>

#include "vaccel_mock.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
#define dma_buf_map_attachment_unlocked dma_buf_map_attachment
#define dma_buf_unmap_attachment_unlocked dma_buf_unmap_attachment
#endif

static int pins, cpu_accesses, dma_maps, syncs_for_cpu, syncs_for_device;
static int wait_in_prepare, signalled, parked_engines;
module_param(pins, int, 0444);
module_param(cpu_accesses, int, 0444);
module_param(dma_maps, int, 0444);
module_param(syncs_for_cpu, int, 0444);
module_param(syncs_for_device, int, 0444);
module_param(wait_in_prepare, int, 0644);
module_param(signalled, int, 0444);
module_param(parked_engines, int, 0444);

static struct platform_device *pdev;
static void *memory;
static DEFINE_SPINLOCK(fence_lock);
static struct dma_fence *clearing, *watched;
static struct dma_buf_attachment *attachment;
static struct sg_table *mapping;

static const char *mock_fence_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static const struct dma_fence_ops mock_fence_ops = {
	.get_driver_name = mock_fence_name,
	.get_timeline_name = mock_fence_name,
};

static void mock_clear(void)
{
	struct dma_fence *fence = xchg(&clearing, NULL);

	if (!fence)
		return;
	clear_page(memory);
	dma_fence_signal(fence);
	dma_fence_put(fence);
}

static int mock_pin(struct dma_buf_attachment *importer)
{
	pins++;
	return 0;
}

static void mock_unpin(struct dma_buf_attachment *importer)
{
	pins--;
}

/* vaccel's engines are CPUs, so it has no reason to ask. */
static struct sg_table *mock_map_dma_buf(struct dma_buf_attachment *importer,
					 enum dma_data_direction direction)
{
	return ERR_PTR(-EIO);
}

static void mock_unmap_dma_buf(struct dma_buf_attachment *importer, struct sg_table *table,
			       enum dma_data_direction direction)
{
}

static int mock_vmap(struct dma_buf *dma_buf, struct iosys_map *map)
{
	iosys_map_set_vaddr(map, memory);
	return 0;
}

static int mock_begin_cpu_access(struct dma_buf *dma_buf, enum dma_data_direction direction)
{
	cpu_accesses++;
	return 0;
}

static int mock_end_cpu_access(struct dma_buf *dma_buf, enum dma_data_direction direction)
{
	cpu_accesses--;
	return 0;
}

static void mock_release_dma_buf(struct dma_buf *dma_buf)
{
}

static const struct dma_buf_ops mock_dma_buf_ops = {
	.pin = mock_pin,
	.unpin = mock_unpin,
	.map_dma_buf = mock_map_dma_buf,
	.unmap_dma_buf = mock_unmap_dma_buf,
	.vmap = mock_vmap,
	.begin_cpu_access = mock_begin_cpu_access,
	.end_cpu_access = mock_end_cpu_access,
	.release = mock_release_dma_buf,
};

static int mock_export(void)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dma_buf;
	int ret;

	info.ops = &mock_dma_buf_ops;
	info.size = PAGE_SIZE;
	info.flags = O_RDWR;
	info.priv = memory;
	dma_buf = dma_buf_export(&info);
	if (IS_ERR(dma_buf))
		return PTR_ERR(dma_buf);

	mock_clear();
	memset(memory, MOCK_STALE, PAGE_SIZE);
	clearing = kzalloc(sizeof(*clearing), GFP_KERNEL | __GFP_NOFAIL);
	dma_fence_init(clearing, &mock_fence_ops, &fence_lock, dma_fence_context_alloc(1), 1);

	dma_resv_lock(dma_buf->resv, NULL);
	ret = dma_resv_reserve_fences(dma_buf->resv, 1);
	if (!ret)
		dma_resv_add_fence(dma_buf->resv, clearing, DMA_RESV_USAGE_KERNEL);
	dma_resv_unlock(dma_buf->resv);

	ret = ret ?: dma_buf_fd(dma_buf, 0);
	if (ret < 0)
		dma_buf_put(dma_buf);
	return ret;
}

static int mock_map_sg(struct device *dev, struct scatterlist *list, int count,
		       enum dma_data_direction direction, unsigned long attrs)
{
	struct scatterlist *entry;
	int i;

	for_each_sg(list, entry, count, i) {
		sg_dma_address(entry) = sg_phys(entry);
		sg_dma_len(entry) = entry->length;
	}
	dma_maps++;
	return count;
}

static void mock_unmap_sg(struct device *dev, struct scatterlist *list, int count,
			  enum dma_data_direction direction, unsigned long attrs)
{
	dma_maps--;
}

static void mock_sync_for_cpu(struct device *dev, struct scatterlist *list, int count,
			      enum dma_data_direction direction)
{
	syncs_for_cpu++;
}

static void mock_sync_for_device(struct device *dev, struct scatterlist *list, int count,
				 enum dma_data_direction direction)
{
	syncs_for_device++;
}

static const struct dma_map_ops mock_dma_ops = {
	.map_sg = mock_map_sg,
	.unmap_sg = mock_unmap_sg,
	.sync_sg_for_cpu = mock_sync_for_cpu,
	.sync_sg_for_device = mock_sync_for_device,
};

static void mock_unmap(void)
{
	struct dma_buf *dma_buf;

	if (!attachment)
		return;
	dma_buf = attachment->dmabuf;
	if (!IS_ERR(mapping))
		dma_buf_unmap_attachment_unlocked(attachment, mapping, DMA_BIDIRECTIONAL);
	dma_buf_detach(dma_buf, attachment);
	dma_buf_put(dma_buf);
	attachment = NULL;
}

static int mock_map(int fd)
{
	struct dma_buf *dma_buf = dma_buf_get(fd);
	struct dma_buf_attachment *attached;

	if (IS_ERR(dma_buf))
		return PTR_ERR(dma_buf);
	mock_unmap();
	attached = dma_buf_attach(dma_buf, &pdev->dev);
	if (IS_ERR(attached)) {
		dma_buf_put(dma_buf);
		return PTR_ERR(attached);
	}
	attachment = attached;
	mapping = dma_buf_map_attachment_unlocked(attachment, DMA_BIDIRECTIONAL);
	return PTR_ERR_OR_ZERO(mapping);
}

static long mock_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	switch (cmd) {
	case MOCK_EXPORT:
		return mock_export();
	case MOCK_CLEAR:
		mock_clear();
		return 0;
	case MOCK_MAP:
		return mock_map(arg);
	case MOCK_WATCH:
		dma_fence_put(xchg(&watched, sync_file_get_fence(arg)));
		signalled = 0;
		parked_engines = 0;
		return watched ? 0 : -EINVAL;
	default:
		return -ENOTTY;
	}
}

static int mock_release(struct inode *inode, struct file *file)
{
	mock_clear();
	mock_unmap();
	dma_fence_put(xchg(&watched, NULL));
	return 0;
}

static const struct file_operations mock_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = mock_ioctl,
	.release = mock_release,
};

static struct miscdevice mock_node = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &mock_fops,
};

/* This comes after the freezer, and before any device suspends. */
static int mock_prepare(struct device *dev)
{
	if (!watched)
		return 0;
	mock_clear();
	if (!wait_in_prepare)
		return 0;
	signalled = dma_fence_wait_timeout(watched, false, 20 * HZ) > 0;
	return -EBUSY;
}

/* Devices that were added later, as vaccel's are, have suspended. Failing spares all the others. */
static int mock_suspend(struct device *dev)
{
	struct task_struct *task;

	if (!watched)
		return 0;
	signalled = dma_fence_is_signaled(watched);
	rcu_read_lock();
	for_each_process(task)
		parked_engines += strstarts(task->comm, "vaccel") &&
				  task_state_to_char(task) == 'P';
	rcu_read_unlock();
	return -EBUSY;
}

static const struct dev_pm_ops mock_pm_ops = { .prepare = mock_prepare, .suspend = mock_suspend };

static struct platform_driver mock_driver = {
	.driver.name = KBUILD_MODNAME,
	.driver.pm = &mock_pm_ops,
};

/* There is no exit, so the module stays: fences and dma-bufs may outlive a test. */
static int __init mock_init(void)
{
	struct platform_device_info info = {
		.name = KBUILD_MODNAME,
		.id = PLATFORM_DEVID_NONE,
		.dma_mask = DMA_BIT_MASK(64),
	};
	int ret;

	memory = (void *)get_zeroed_page(GFP_KERNEL);
	if (!memory)
		return -ENOMEM;
	pdev = platform_device_register_full(&info);
	ret = PTR_ERR_OR_ZERO(pdev);
	if (ret)
		goto free_memory;
	ret = platform_driver_register(&mock_driver);
	if (ret)
		goto unregister_device;
	set_dma_ops(&pdev->dev, &mock_dma_ops);
	ret = misc_register(&mock_node);
	if (!ret)
		return 0;

	platform_driver_unregister(&mock_driver);
unregister_device:
	platform_device_unregister(pdev);
free_memory:
	free_page((unsigned long)memory);
	return ret;
}
module_init(mock_init);

MODULE_DESCRIPTION("Another driver for vaccel's selftests to share with");
MODULE_INFO(import_ns, "DMA_BUF");
MODULE_LICENSE("Dual MIT/GPL");
