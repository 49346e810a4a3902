/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_ACLNN_BASE_H
#define VACCEL_ACLNN_BASE_H

#include "acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Neither is needed, since every operator is built in. @configPath is as for aclInit(). */
aclnnStatus aclnnInit(const char *configPath);
aclnnStatus aclnnFinalize(void);

#ifdef __cplusplus
}
#endif

#endif
