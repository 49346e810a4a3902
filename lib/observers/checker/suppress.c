// SPDX-License-Identifier: MIT
/* Known findings, as lines of KIND:PATTERN. */
#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vaccel/check.h>

#include "check_log.h"
#include "observers/common/support.h"
#include "report.h"
#include "runtime/core.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/**
 * struct suppression - one reading of a line
 * @kind: VCK_KINDS stands for any.
 * @pattern: for fnmatch().
 * @path: the file that it is from.
 * @line: where in that file.
 * @has_matched: the log has been told so.
 */
static struct suppression {
	enum vck_kind kind;
	const char *pattern;
	const char *path;
	int line;
	bool has_matched;
} * suppressions;
static size_t count;

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return text + strspn(text, " \t");
}

static void add_pattern(struct suppression suppression, const char *pattern)
{
	while (!strncmp(pattern, "./", 2))
		pattern += 1 + strspn(pattern + 1, "/");
	suppression.pattern = vob_intern(pattern);
	suppressions = vob_resize(suppressions, count + 1, sizeof(*suppressions));
	suppressions[count++] = suppression;
}

/* A # after a blank may begin a comment, or be part of a file's name. Each reading is kept. */
static void add_readings(struct suppression suppression, char *pattern)
{
	add_pattern(suppression, pattern);
	for (size_t at = strlen(pattern); at--;) {
		if (pattern[at + 1] == '#' && isblank((unsigned char)pattern[at])) {
			pattern[at] = '\0';
			add_pattern(suppression, trim(pattern));
		}
	}
}

static int add_line(const char *path, int number, char *line)
{
	const char *name = trim(strsep(&line, ":"));
	char *pattern = line ? trim(line) : NULL;
	enum vck_kind kind = 0;

	if (*name == '#' || (!*name && !line))
		return 0;
	if (!pattern || !*pattern)
		return vrt_fail(-EINVAL, "%s:%d: a suppression is KIND:PATTERN", path, number);
	while (kind < VCK_KINDS && strcasecmp(name, vck_kind_name(kind)) != 0)
		kind++;
	if (kind == VCK_KINDS && strcmp(name, "*") != 0)
		return vrt_fail(-EINVAL, "%s:%d: \"%s\" is no kind of finding", path, number, name);
	add_readings((struct suppression){ .kind = kind, .path = vob_intern(path), .line = number },
		     pattern);
	return 0;
}

int vaccel_check_suppress(const char *path)
{
	const size_t mark = strlen(BYTE_ORDER_MARK);
	size_t size = 0, before;
	char *line = NULL;
	ssize_t length;
	int err = 0, fd;
	FILE *file;

	VRT_NEED(path);
	fd = vob_open_setting(path, O_RDONLY);
	file = fd < 0 ? NULL : fdopen(fd, "r");
	if (!file)
		return vrt_fail(-errno, "cannot read %s: %m", path);
	vrt_lock();
	before = count;
	for (int number = 1; !err && (length = getline(&line, &size, file)) > 0; number++)
		if (strlen(line) != (size_t)length)
			err = vrt_fail(-EINVAL, "%s:%d: this is not UTF-8 text", path, number);
		else if (strchr(trim(line), '\r'))
			err = vrt_fail(-EINVAL, "%s:%d: a line must end with a line feed", path,
				       number);
		else
			err = add_line(path, number,
				       strncmp(line, BYTE_ORDER_MARK, mark) ? line : line + mark);
	if (ferror(file))
		err = vrt_fail(-errno, "cannot read %s: %m", path);
	if (err)
		count = before;
	vrt_unlock();
	free(line);
	fclose(file);
	return err;
}

/* A path also matches by what follows any of its slashes. */
static bool matches(const char *pattern, const char *text)
{
	while (text && fnmatch(pattern, text, 0)) {
		text = strchr(text, '/');
		if (text)
			text++;
	}
	return text;
}

static bool names_place(const char *pattern, const struct vck_place *place)
{
	return matches(pattern, place->text) || matches(pattern, place->file) ||
	       matches(pattern, place->function);
}

/* Any line from the one that is reported out to the user's; with none of those, the outermost. */
static bool names_location(const char *pattern, const struct vck_location *location)
{
	if (names_place(pattern, location->place))
		return true;
	for (size_t i = 0; i < location->depth; i++) {
		const struct vck_place *place = location->stack[i];

		if ((place->owner != VCK_PLATFORM || i == location->depth - 1) &&
		    names_place(pattern, place))
			return true;
		if (place == location->user)
			break;
	}
	return false;
}

static bool names_access(const char *pattern, const struct vck_reported_access *reported)
{
	const struct vck_location *location = vck_locate(reported->site);

	return matches(pattern, reported->what) || names_location(pattern, location) ||
	       (location->forward && names_location(pattern, location->forward)) ||
	       (location->replay && names_location(pattern, location->replay));
}

static bool names_finding(const struct suppression *suppression, const struct vck_finding *finding)
{
	if (suppression->kind != VCK_KINDS && suppression->kind != finding->kind)
		return false;
	for (size_t p = 0; p < VCK_MAX_REPORTED && finding->accesses[p].action; p++)
		if (names_access(suppression->pattern, &finding->accesses[p]))
			return true;
	return false;
}

/* Every line that matches is logged once, so that `vaccel check` can name those that never do. */
bool vck_is_suppressed(const struct vck_finding *finding)
{
	bool is_suppressed = false;

	for (size_t i = 0; i < count; i++) {
		struct suppression *one = &suppressions[i];

		if ((is_suppressed && one->has_matched) || !names_finding(one, finding))
			continue;
		if (!one->has_matched)
			vck_log_run_entry(json_pack("{so si}", "suppressions",
						    vob_json_text(one->path), "line", one->line));
		is_suppressed = one->has_matched = true;
	}
	return is_suppressed;
}
