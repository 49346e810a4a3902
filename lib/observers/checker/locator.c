// SPDX-License-Identifier: MIT
/* The lines in a capture's refusals, which the runtime gives with or without the checker. */
#include <pthread.h>

#include "observers/common/support.h"
#include "runtime/capture.h"
#include "site.h"

void vck_prepare_sites(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, vck_python_start);
}

static void *here(void)
{
	return vck_site_here();
}

static char *describe(void *site)
{
	const struct vck_location *location = vck_locate(site);

	if (!location->user || location->user == location->place)
		return vob_format("%s", location->place->text);
	return vob_format("%s, called from %s", location->place->text, location->user->text);
}

__attribute__((constructor)) static void offer_locator(void)
{
	vrt_locator = (struct vrt_locator){ vck_prepare_sites, here, describe };
}
