/* SPDX-License-Identifier: MIT */
/* The part of the kernel's list interface that the device uses, for user space. */
#ifndef VDEV_HOST_LIST_H
#define VDEV_HOST_LIST_H

#include "base.h"

struct list_head {
	struct list_head *next, *prev;
};

#undef LIST_HEAD /* <sys/queue.h> has another */
#define LIST_HEAD(name) struct list_head name = { &(name), &(name) }

static inline void INIT_LIST_HEAD(struct list_head *head)
{
	head->next = head;
	head->prev = head;
}

static inline bool list_empty(const struct list_head *head)
{
	return head->next == head;
}

static inline void list_add(struct list_head *node, struct list_head *after)
{
	node->prev = after;
	node->next = after->next;
	node->next->prev = node;
	after->next = node;
}

static inline void list_add_tail(struct list_head *node, struct list_head *head)
{
	list_add(node, head->prev);
}

static inline void list_del(struct list_head *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
}

static inline void list_del_init(struct list_head *node)
{
	list_del(node);
	INIT_LIST_HEAD(node);
}

static inline void list_move_tail(struct list_head *node, struct list_head *head)
{
	list_del(node);
	list_add_tail(node, head);
}

#define list_entry(node, type, member) container_of(node, type, member)
#define list_first_entry(head, type, member) list_entry((head)->next, type, member)
#define list_first_entry_or_null(head, type, member) \
	(list_empty(head) ? NULL : list_first_entry(head, type, member))

/* The loops step over nodes, so that the head is never taken for an entry, which UBSan reports. */
#define list_for_each_entry(item, head, member)                                              \
	for (struct list_head *at_ = (head)->next;                                           \
	     at_ != (head) && ((item) = list_entry(at_, __typeof__(*(item)), member), true); \
	     at_ = at_->next)
#define list_for_each_entry_safe(item, spare, head, member)                                  \
	for (struct list_head *at_ = (head)->next, *next_ = ((void)&(spare), at_->next);     \
	     at_ != (head) && ((item) = list_entry(at_, __typeof__(*(item)), member), true); \
	     at_ = next_, next_ = at_->next)

#endif
