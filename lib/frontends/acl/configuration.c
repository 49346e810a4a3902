// SPDX-License-Identifier: MIT
/* The acl.json that aclInit() is given. It is checked, and otherwise unused. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static aclError parse(const char *path, const char *text, size_t size)
{
	static const char *const unsupported[] = { "dump", "profiler" };
	size_t start = strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3;
	json_error_t error;
	json_t *root;

	/* A blank file is an empty configuration. */
	if (start + strspn(text + start, " \t\r\n") == size)
		return ACL_SUCCESS;
	root = json_loadb(text + start, size - start, 0, &error);
	if (!root)
		return acl_fail(ACL_ERROR_PARSE_FILE, "%s:%d: not JSON in UTF-8: %s", path,
				error.line, error.text);
	for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++)
		if (json_object_get(root, unsupported[i]))
			fprintf(stderr, "vaccel: %s: \"%s\" is not offered, and has no effect\n",
				path, unsupported[i]);
	json_decref(root);
	return ACL_SUCCESS;
}

aclError acl_read_configuration(const char *path)
{
	FILE *file = fopen(path, "re");
	aclError code = ACL_SUCCESS;
	char *text = NULL;
	size_t room = 0;
	ssize_t size;

	if (!file)
		return acl_fail(ACL_ERROR_INVALID_FILE, "cannot open %s: %m", path);
	/* This reads a text file whole. Any other is cut after a NUL, which the parser refuses. */
	size = getdelim(&text, &room, '\0', file);
	if (ferror(file) || (size < 0 && !feof(file)))
		code = acl_fail(ACL_ERROR_INVALID_FILE, "cannot read %s: %m", path);
	else if (size > 0)
		code = parse(path, text, size);
	free(text);
	fclose(file);
	return code;
}
