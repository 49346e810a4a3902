// SPDX-License-Identifier: MIT
/* The plans of a set, one for each set of input shapes that it has seen lately. */
#include <stdlib.h>

#include "set.h"

#define MAX_IDLE_PLANS 32

static void drop(struct set *set, struct cached_plan *cached)
{
	TAILQ_REMOVE(&set->plans, cached, link);
	plan_free(cached->plan);
	free(cached);
}

static int find_or_make(struct set *set, const struct vaccel_array *inputs,
			struct cached_plan **found)
{
	struct cached_plan *cached, *oldest = NULL;
	unsigned int idle = 0;
	int err;

	TAILQ_FOREACH(cached, &set->plans, link) {
		if (!cached->spent && plan_fits(cached->plan, inputs)) {
			TAILQ_REMOVE(&set->plans, cached, link);
			*found = cached;
			return 0;
		}
		if (!cached->users) {
			oldest = cached;
			idle++;
		}
	}
	if (idle >= MAX_IDLE_PLANS)
		drop(set, oldest);
	cached = calloc(1, sizeof(*cached));
	err = cached ? plan_new(set->model, set->context, inputs, set->rounds, &cached->plan) :
		       fail_no_memory();
	if (err)
		free(cached);
	else
		*found = cached;
	return err;
}

int set_choose_plan(struct set *set, const struct vaccel_array *inputs, bool will_run,
		    struct cached_plan **plan)
{
	struct cached_plan *found = NULL;
	int err;

	pthread_mutex_lock(&set->plans_lock);
	err = find_or_make(set, inputs, &found);
	if (found) {
		TAILQ_INSERT_HEAD(&set->plans, found, link);
		found->users++;
		found->spent = found->plan->draws && will_run;
		set->rounds += found->spent;
		if (*plan)
			(*plan)->users--;
		*plan = found;
	}
	pthread_mutex_unlock(&set->plans_lock);
	return err;
}

void set_free_plans(struct set *set)
{
	for (struct cached_plan *cached = TAILQ_FIRST(&set->plans), *next; cached; cached = next) {
		next = TAILQ_NEXT(cached, link);
		drop(set, cached);
	}
}
