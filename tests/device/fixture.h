/* SPDX-License-Identifier: MIT */
/* One context and one queue, on a device with one engine and on one with several. */
#ifndef TESTS_DEVICE_FIXTURE_H
#define TESTS_DEVICE_FIXTURE_H

#include "rig.h"

#include <harness.h>

FIXTURE(device)
{
	struct rig *rig;
	struct client *client;
	struct queue queue;
};

FIXTURE_VARIANT(device)
{
	u32 engines;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(device, one_engine) { .engines = 1 };
FIXTURE_VARIANT_ADD(device, three_engines) { .engines = 3 };
/* clang-format on */

FIXTURE_SETUP(device)
{
	self->rig = rig_start(variant->engines, RIG_PATIENT_MS);
	self->client = client_open(self->rig);
	self->queue = queue_open(self->client, 0);
}

FIXTURE_TEARDOWN(device)
{
	client_close(self->client);
	rig_free(self->rig);
}

#endif
