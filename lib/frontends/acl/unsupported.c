// SPDX-License-Identifier: MIT
/* Calls that programs link with but seldom reach. Each fails, and says so: many ignore the code. */
#include <stdio.h>

#include "internal.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static aclError refuse(const char *name)
{
	fprintf(stderr, "vaccel: %s is not offered\n", name);
	acl_call(name);
	return acl_fail(ACL_ERROR_API_NOT_SUPPORT, "vaccel does not offer this call");
}

#define REFUSE(name, ...)             \
	aclError name(__VA_ARGS__)    \
	{                             \
		return refuse(#name); \
	}

REFUSE(aclrtSetOpWaitTimeout, uint32_t timeout)
REFUSE(aclrtSetOpExecuteTimeOut, uint32_t timeout)
REFUSE(aclmdlInitDump, void)
REFUSE(aclmdlSetDump, const char *dumpCfgPath)
REFUSE(aclmdlFinalizeDump, void)
