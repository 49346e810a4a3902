// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The dma-buf exporter. User space and other drivers can map only the pages that we allocated: the
 * rest are not ours to give.
 */
#include <linux/dma-mapping.h>
#include <linux/vmalloc.h>

#include "driver.h"

/**
 * struct vaccel_export - what is behind one of our dma-bufs
 * @buffer: with a reference.
 * @twin: an earlier dma-buf of the same memory with other rights, with a reference; or NULL. A
 *	file has one mode, so each needs its own dma-buf, but the two share their fences.
 * @lock: guards @mappings.
 * @mappings: other devices' DMA mappings. Those made through a later twin are here too.
 */
struct vaccel_export {
	struct vdev_buffer *buffer;
	struct dma_buf *twin;
	struct mutex lock; /* see above */
	struct list_head mappings;
};

struct vaccel_dma_mapping {
	struct sg_table table;
	struct device *dev;
	enum dma_data_direction direction;
	struct list_head node;
};

/* The first of our dma-bufs for this memory. It has a twin only if that is another driver's. */
static struct vaccel_export *vaccel_export_first(struct dma_buf *dma_buf)
{
	struct vaccel_export *export = dma_buf->priv;

	while (export->twin && vaccel_exported_buffer(export->twin))
		export = export->twin->priv;
	return export;
}

static int vaccel_export_attach(struct dma_buf *dma_buf, struct dma_buf_attachment *attachment)
{
	return vaccel_buffer_is_allocated(vaccel_exported_buffer(dma_buf)) ? 0 : -EOPNOTSUPP;
}

static struct sg_table *vaccel_export_map(struct dma_buf_attachment *attachment,
					  enum dma_data_direction direction)
{
	struct vaccel_export *export = vaccel_export_first(attachment->dmabuf);
	struct vdev_buffer *buffer = export->buffer;
	struct vaccel_dma_mapping *mapping;
	struct scatterlist *entry;
	int i, ret;

	if (vaccel_dma_buf_flags(attachment->dmabuf) && direction != DMA_TO_DEVICE)
		return ERR_PTR(-EACCES);

	mapping = kzalloc(sizeof(*mapping), VACCEL_GFP);
	if (!mapping)
		return ERR_PTR(-ENOMEM);
	mapping->dev = attachment->dev;
	mapping->direction = direction;

	ret = sg_alloc_table(&mapping->table, PFN_UP(buffer->size), VACCEL_GFP);
	if (ret)
		goto free_mapping;
	for_each_sgtable_sg(&mapping->table, entry, i)
		sg_set_page(entry, vmalloc_to_page(buffer->mem + i * PAGE_SIZE), PAGE_SIZE, 0);

	ret = dma_map_sgtable(mapping->dev, &mapping->table, direction, 0);
	if (ret)
		goto free_table;

	mutex_lock(&export->lock);
	list_add(&mapping->node, &export->mappings);
	mutex_unlock(&export->lock);
	return &mapping->table;

free_table:
	sg_free_table(&mapping->table);
free_mapping:
	kfree(mapping);
	return ERR_PTR(ret);
}

static void vaccel_export_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
				enum dma_data_direction direction)
{
	struct vaccel_dma_mapping *mapping = container_of(table, typeof(*mapping), table);
	struct vaccel_export *export = vaccel_export_first(attachment->dmabuf);

	mutex_lock(&export->lock);
	list_del(&mapping->node);
	mutex_unlock(&export->lock);

	dma_unmap_sgtable(mapping->dev, table, mapping->direction, 0);
	sg_free_table(table);
	kfree(mapping);
}

/* What other devices wrote may still be in a bounce buffer, or hidden by the CPU's caches. */
static int vaccel_export_begin_cpu_access(struct dma_buf *dma_buf,
					  enum dma_data_direction direction)
{
	struct vaccel_export *export = vaccel_export_first(dma_buf);
	struct vaccel_dma_mapping *mapping;

	if (export->twin)
		return dma_buf_begin_cpu_access(export->twin, direction);

	mutex_lock(&export->lock);
	list_for_each_entry(mapping, &export->mappings, node)
		dma_sync_sgtable_for_cpu(mapping->dev, &mapping->table, mapping->direction);
	mutex_unlock(&export->lock);
	return 0;
}

static int vaccel_export_end_cpu_access(struct dma_buf *dma_buf, enum dma_data_direction direction)
{
	struct vaccel_export *export = vaccel_export_first(dma_buf);
	struct vaccel_dma_mapping *mapping;

	if (export->twin)
		return dma_buf_end_cpu_access(export->twin, direction);

	mutex_lock(&export->lock);
	list_for_each_entry(mapping, &export->mappings, node)
		dma_sync_sgtable_for_device(mapping->dev, &mapping->table, mapping->direction);
	mutex_unlock(&export->lock);
	return 0;
}

static int vaccel_export_vmap(struct dma_buf *dma_buf, struct iosys_map *map)
{
	struct vdev_buffer *buffer = vaccel_exported_buffer(dma_buf);

	if (!vaccel_buffer_is_allocated(buffer))
		return -EOPNOTSUPP;
	iosys_map_set_vaddr(map, buffer->mem);
	return 0;
}

static int vaccel_export_mmap(struct dma_buf *dma_buf, struct vm_area_struct *vma)
{
	struct vdev_buffer *buffer = vaccel_exported_buffer(dma_buf);

	if (!vaccel_buffer_is_allocated(buffer))
		return -EOPNOTSUPP;
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	/* An importer may pass on a mapping whose rights were checked against its own file. */
	if (vaccel_dma_buf_flags(dma_buf)) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	vaccel_buffer_mmap(buffer, vma);
	return 0;
}

static void vaccel_export_release(struct dma_buf *dma_buf)
{
	struct vaccel_export *export = dma_buf->priv;

	vdev_buffer_put(export->buffer);
	if (export->twin)
		dma_buf_put(export->twin);
	kfree(export);
}

static const struct dma_buf_ops vaccel_export_ops = {
	.attach = vaccel_export_attach,
	.map_dma_buf = vaccel_export_map,
	.unmap_dma_buf = vaccel_export_unmap,
	.begin_cpu_access = vaccel_export_begin_cpu_access,
	.end_cpu_access = vaccel_export_end_cpu_access,
	.vmap = vaccel_export_vmap,
	.mmap = vaccel_export_mmap,
	.release = vaccel_export_release,
};

/* The buffer behind a dma-buf, or NULL if the dma-buf is another driver's. */
struct vdev_buffer *vaccel_exported_buffer(struct dma_buf *dma_buf)
{
	struct vaccel_export *export = dma_buf->priv;

	return dma_buf->ops == &vaccel_export_ops ? export->buffer : NULL;
}

/* A new dma-buf of @buffer, which shares the fences of @twin unless that is NULL. */
struct dma_buf *vaccel_export_create(struct vdev_buffer *buffer, u32 flags, struct dma_buf *twin)
{
	struct vaccel_export *export = kzalloc(sizeof(*export), VACCEL_GFP);
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dma_buf;

	if (!export)
		return ERR_PTR(-ENOMEM);
	export->buffer = buffer;
	export->twin = twin;
	mutex_init(&export->lock);
	INIT_LIST_HEAD(&export->mappings);

	info.ops = &vaccel_export_ops;
	info.size = PAGE_ALIGN(buffer->size);
	info.flags = flags ? O_RDONLY : O_RDWR;
	info.resv = twin ? twin->resv : NULL;
	info.priv = export;
	dma_buf = dma_buf_export(&info);
	if (IS_ERR(dma_buf)) {
		kfree(export);
		return dma_buf;
	}

	vdev_buffer_get(buffer);
	if (twin)
		get_dma_buf(twin);
	return dma_buf;
}
