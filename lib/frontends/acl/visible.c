// SPDX-License-Identifier: MIT
/*
 * ASCEND_RT_VISIBLE_DEVICES. A program's device id is a position in that list, which holds the
 * runtime's device numbers. The rest of the library works with the runtime's numbers.
 */
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define VARIABLE "ASCEND_RT_VISIBLE_DEVICES"

#define REFUSED (-1)

/* A bit for each device that may be used, or REFUSED. A card takes only ascending lists. */
static _Atomic int64_t listed;

_Static_assert(VACCEL_MAX_DEVICES < 63, "a device is a bit of an int64_t");

static int64_t parse(const char *list)
{
	int64_t devices = 0;
	long last = -1;

	for (list += strspn(list, " "); *list; list += strspn(list, " ,")) {
		char *end;
		long device = strtol(list, &end, 10);

		if (end == list || (device >= 0 && device <= last))
			return REFUSED;
		if (device < 0 || device >= VACCEL_MAX_DEVICES)
			break;
		devices |= 1LL << device;
		last = device;
		list = end;
	}
	return devices;
}

void acl_read_visible_devices(void)
{
	const char *list = getenv(VARIABLE);

	listed = list ? parse(list) : INT64_MAX;
}

/* Find the runtime's number for each visible device. */
static aclError list_visible(int devices[VACCEL_MAX_DEVICES], uint32_t *count)
{
	int64_t mask = listed;
	int present = 0;
	aclError code = acl_status(vaccel_device_count(&present));

	*count = 0;
	if (mask == REFUSED)
		return acl_fail(ACL_ERROR_RT_NO_DEVICE,
				VARIABLE " must be device numbers in ascending order, such as 0,2");
	for (int device = 0; device < present; device++)
		if (mask >> device & 1)
			devices[(*count)++] = device;
	return code;
}

aclError acl_count_visible_devices(uint32_t *count)
{
	int devices[VACCEL_MAX_DEVICES];

	return list_visible(devices, count);
}

aclError acl_device_from_id(int32_t id, int *device)
{
	int devices[VACCEL_MAX_DEVICES];
	uint32_t count;
	aclError code = list_visible(devices, &count);

	if (code)
		return code;
	if (id < 0 || (uint32_t)id >= count)
		return acl_fail(ACL_ERROR_RT_INVALID_DEVICEID, "there is no device %d, of %u%s", id,
				count, listed == INT64_MAX ? "" : " that " VARIABLE " leaves");
	*device = devices[id];
	return ACL_SUCCESS;
}

aclError acl_id_of_device(int device, int32_t *id)
{
	int devices[VACCEL_MAX_DEVICES];
	uint32_t count;
	aclError code = list_visible(devices, &count);

	for (uint32_t position = 0; position < count; position++) {
		if (devices[position] == device) {
			*id = position;
			return ACL_SUCCESS;
		}
	}
	if (code)
		return code;
	return acl_fail(ACL_ERROR_RT_INVALID_DEVICEID, VARIABLE " hides vaccel's device %d",
			device);
}
