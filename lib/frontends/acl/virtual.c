// SPDX-License-Identifier: MIT
/* Virtual memory. An aclrtDrvMemHandle is the runtime's own handle. */
#include <vaccel/virtual.h>

#include "internal.h"

static aclError check_properties(const aclrtPhysicalMemProp *prop, int *device)
{
	aclError code = acl_not_null(prop);

	if (!code && (prop->handleType != ACL_MEM_HANDLE_TYPE_NONE ||
		      prop->allocationType != ACL_MEM_ALLOCATION_TYPE_PINNED ||
		      prop->location.type != ACL_MEM_LOCATION_TYPE_DEVICE))
		return acl_fail(
			ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
			"vaccel offers only pinned memory of a device, with no handle type");
	return code							    ?:
		       acl_require(prop->memAttr <= ACL_HBM_MEM_P2P_NORMAL) ?:
		       acl_device_from_id((int32_t)prop->location.id, device);
}

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp *prop,
					  aclrtMemGranularityOptions option, size_t *granularity)
{
	int device;
	aclError code = acl_enter(__func__) ?: check_properties(prop, &device);

	code = code  ?:
		       acl_require(granularity &&
				   option <= ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED);
	if (!code)
		*granularity = VACCEL_MAPPING_UNIT;
	return code;
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle *handle, size_t size,
			     const aclrtPhysicalMemProp *prop, uint64_t flags)
{
	vaccel_physical_t physical;
	vaccel_context_t context;
	int device, current;
	aclError code = acl_enter_context(__func__, &context) ?: acl_require(handle && !flags);

	code = code ?: check_properties(prop, &device) ?: acl_status(vaccel_get_device(&current));
	if (!code && device != current)
		code = acl_status(vaccel_context_get_default(device, &context));
	code = code ?: acl_status(vaccel_physical_create(context, size, &physical));
	if (!code)
		*handle = acl_pointer(physical);
	return code;
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle)
{
	return acl_enter(__func__)	    ?:
		       acl_not_null(handle) ?:
					      acl_status(vaccel_physical_destroy(acl_handle(handle)));
}

/* The one flag asks for large pages. */
aclError aclrtReserveMemAddress(void **virPtr, size_t size, size_t alignment, void *expectPtr,
				uint64_t flags)
{
	vaccel_context_t context;
	aclError code = acl_enter_context(__func__, &context) ?: acl_require(flags <= 1);

	if (!code && (expectPtr || (alignment && VACCEL_MAPPING_UNIT % alignment)))
		return acl_fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
				"vaccel chooses the address, at a multiple of the granularity");
	return code ?: acl_status(vaccel_address_reserve(context, size, virPtr));
}

aclError aclrtReleaseMemAddress(void *virPtr)
{
	return acl_enter(__func__) ?: acl_status(vaccel_address_release(virPtr));
}

aclError aclrtMapMem(void *virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle,
		     uint64_t flags)
{
	aclError code = acl_enter(__func__) ?: acl_require(handle && !offset && !flags);

	return code ?: acl_status(vaccel_map(virPtr, size, acl_handle(handle)));
}

aclError aclrtUnmapMem(void *virPtr)
{
	return acl_enter(__func__) ?: acl_status(vaccel_unmap(virPtr));
}
