// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The importer of other drivers' dma-bufs. Engines are CPUs, so they reach the memory through a
 * kernel mapping. It is never left mapped for DMA: the unmapping could discard what they wrote, or
 * cover it with a stale bounce buffer.
 */
#include <linux/dma-resv.h>
#include <linux/scatterlist.h>
#include <linux/vmalloc.h>

#include "driver.h"

/**
 * struct vaccel_import - another driver's buffer
 * @base: the buffer.
 * @dma_buf: with a reference.
 * @dev: the importer, with a reference, since the attachment takes none.
 * @attachment: or NULL. An exporter that cannot move its memory pins it for any attachment.
 * @pinned: the exporter can move its memory, and was told not to.
 * @map: the exporter's kernel mapping.
 * @own_map: ours, if the exporter's shows the wrong pages.
 * @accessing: CPU access has begun.
 */
struct vaccel_import {
	struct vdev_buffer base;
	struct dma_buf *dma_buf;
	struct device *dev;
	struct dma_buf_attachment *attachment;
	bool pinned;
	struct iosys_map map;
	void *own_map;
	bool accessing;
};

static void vaccel_import_release(struct vdev_buffer *buffer)
{
	struct vaccel_import *import = container_of(buffer, struct vaccel_import, base);
	struct dma_buf *dma_buf = import->dma_buf;

	if (import->accessing)
		dma_buf_end_cpu_access(dma_buf, DMA_BIDIRECTIONAL);
	vunmap(import->own_map);
	if (iosys_map_is_set(&import->map))
		dma_buf_vunmap_unlocked(dma_buf, &import->map);
	if (import->pinned) {
		dma_resv_lock(dma_buf->resv, NULL);
		dma_buf_unpin(import->attachment);
		dma_resv_unlock(dma_buf->resv);
	}
	if (import->attachment)
		dma_buf_detach(dma_buf, import->attachment);
	put_device(import->dev);
	dma_buf_put(dma_buf);
	kfree(import);
}

/*
 * Only a dynamic attachment may pin. It is made only to a dynamic exporter, since older kernels map
 * the memory for DMA when the two sides differ.
 */
static int vaccel_import_pin(struct vaccel_import *import)
{
	static const struct dma_buf_attach_ops pinned_ops = { VACCEL_PINNED_ATTACH_OPS };
	struct dma_buf *dma_buf = import->dma_buf;
	bool dynamic = dma_buf->ops->pin;
	struct dma_buf_attachment *attachment;
	int ret;

	attachment = dma_buf_dynamic_attach(dma_buf, import->dev, dynamic ? &pinned_ops : NULL,
					    NULL);
	if (IS_ERR(attachment))
		return PTR_ERR(attachment);
	import->attachment = attachment;
	if (!dynamic)
		return 0;

	dma_resv_lock(dma_buf->resv, NULL);
	ret = dma_buf_pin(attachment);
	dma_resv_unlock(dma_buf->resv);
	import->pinned = !ret;
	return ret;
}

/*
 * In Linux 6.11 and 6.12, udmabuf's vmap shows the first page of a large folio in place of each of
 * the folio's pages. The sign of that is a first page which the second does not follow.
 */
static bool vaccel_vmap_is_suspect(const struct dma_buf *dma_buf, const void *mem)
{
	if (strcmp(dma_buf->exp_name, "udmabuf"))
		return false;

	for (size_t at = 0; at < dma_buf->size; at += PAGE_SIZE) {
		struct page *page = vmalloc_to_page(mem + at);

		if (PageHead(page) &&
		    (at + PAGE_SIZE == dma_buf->size ||
		     vmalloc_to_pfn(mem + at + PAGE_SIZE) != page_to_pfn(page) + 1))
			return true;
	}
	return false;
}

static void *vaccel_vmap_table(struct sg_table *table, size_t count)
{
	struct page **pages = kvmalloc_array(count, sizeof(*pages), VACCEL_GFP);
	struct scatterlist *entry;
	size_t found = 0;
	void *mem;
	int i;

	if (!pages)
		return NULL;
	/* An entry's offset may be many pages, which for_each_sgtable_page() would include. */
	for_each_sgtable_sg(table, entry, i)
		for (size_t at = 0; at < entry->length && found < count; at += PAGE_SIZE)
			pages[found++] = pfn_to_page(PHYS_PFN(sg_phys(entry) + at));

	mem = found == count ? vmap(pages, count, VM_MAP, PAGE_KERNEL) : NULL;
	kvfree(pages);
	return mem;
}

/* Map the pages that the exporter gives for DMA, which are the right ones. */
static int vaccel_import_remap(struct vaccel_import *import)
{
	struct sg_table *table;

	/* That option hides a table's pages from importers. */
	if (IS_ENABLED(CONFIG_DMABUF_DEBUG))
		return -EOPNOTSUPP;

	table = dma_buf_map_attachment_unlocked(import->attachment, DMA_TO_DEVICE);
	if (IS_ERR(table))
		return PTR_ERR(table);
	import->own_map = vaccel_vmap_table(table, PFN_UP(import->dma_buf->size));
	dma_buf_unmap_attachment_unlocked(import->attachment, table, DMA_TO_DEVICE);
	import->base.mem = import->own_map;
	return import->own_map ? 0 : -ENOMEM;
}

static int vaccel_import_map(struct vaccel_import *import)
{
	int ret;

	if (!import->dma_buf->ops->vmap)
		return -EOPNOTSUPP;
	ret = dma_buf_vmap_unlocked(import->dma_buf, &import->map);
	if (ret)
		return ret;
	if (import->map.is_iomem)
		return -EOPNOTSUPP;

	import->base.mem = import->map.vaddr;
	if (vaccel_vmap_is_suspect(import->dma_buf, import->map.vaddr))
		return vaccel_import_remap(import);
	return 0;
}

/* The kernel's own fences cover moving and clearing the memory. No importer may ignore them. */
static int vaccel_import_wait(struct vaccel_import *import)
{
	return min(dma_resv_wait_timeout(import->dma_buf->resv, DMA_RESV_USAGE_KERNEL, true,
					 MAX_SCHEDULE_TIMEOUT),
		   0L);
}

/*
 * CPU access lasts as long as the import, because engines run in fence signalling sections and may
 * not call the exporter. dma_buf_begin_cpu_access() would also wait for the fences of user space's
 * work, but synchronisation is explicit, and the importer may be the one who is to signal them.
 */
static int vaccel_import_begin_access(struct vaccel_import *import)
{
	struct dma_buf *dma_buf = import->dma_buf;
	int ret = 0;

	if (dma_buf->ops->begin_cpu_access)
		ret = dma_buf->ops->begin_cpu_access(dma_buf, DMA_BIDIRECTIONAL);
	import->accessing = !ret;
	return ret;
}

struct vdev_buffer *vaccel_import_create(struct device *dev, struct dma_buf *dma_buf, u32 flags)
{
	struct vaccel_import *import = kzalloc(sizeof(*import), VACCEL_GFP);
	int ret;

	if (!import)
		return ERR_PTR(-ENOMEM);
	get_dma_buf(dma_buf);
	import->dma_buf = dma_buf;
	import->dev = get_device(dev);
	vdev_buffer_init(&import->base, NULL, dma_buf->size, flags, vaccel_import_release);

	ret = vaccel_import_pin(import);
	if (!ret)
		ret = vaccel_import_wait(import);
	if (!ret)
		ret = vaccel_import_map(import);
	if (!ret)
		ret = vaccel_import_begin_access(import);
	if (ret) {
		vdev_buffer_put(&import->base);
		return ERR_PTR(ret);
	}
	return &import->base;
}
