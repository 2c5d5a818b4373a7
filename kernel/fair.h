/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A two-level round robin. A queue is a list of groups, which take turns, and
 * so do the members within each group. A user with thousands of QPs therefore
 * gets no more turns than a user with one.
 *
 * A member leaves by list_del_init(). Its group stays listed until the queue
 * next looks at it, so a group must be unlisted before it is freed.
 */
#ifndef STRIX_FAIR_H
#define STRIX_FAIR_H

#include <linux/list.h>

struct strix_fair_group {
	struct list_head node;
	struct list_head members;
};

static inline void strix_fair_init(struct strix_fair_group *group)
{
	INIT_LIST_HEAD(&group->node);
	INIT_LIST_HEAD(&group->members);
}

/* Moves @member, which may be listed elsewhere, to the end of its group. */
static inline void strix_fair_add(struct list_head *queue, struct strix_fair_group *group,
				  struct list_head *member)
{
	list_move_tail(member, &group->members);
	if (list_empty(&group->node))
		list_add_tail(&group->node, queue);
}

/* The group whose turn it is, or NULL if no group has a member. */
static inline struct strix_fair_group *strix_fair_next(struct list_head *queue)
{
	while (!list_empty(queue)) {
		struct strix_fair_group *group =
			list_first_entry(queue, struct strix_fair_group, node);

		if (!list_empty(&group->members))
			return group;
		list_del_init(&group->node);
	}
	return NULL;
}

static inline void strix_fair_end_turn(struct list_head *queue, struct strix_fair_group *group)
{
	list_move_tail(&group->node, queue);
}

#endif
