// SPDX-License-Identifier: MIT
/* A report of vaccel check in SARIF 2.1.0, with the properties that GitHub code scanning reads. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vaccel/base.h>

#include "check_report.h"
#include "observers/common/support.h"

#define SCHEMA                                                                             \
	"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-" \
	"2.1.0.json"
#define ROOT_ID "%SRCROOT%"

/* The repository's folder, ending with a slash. */
static char *root;

/* The nearest folder at or above the current one that has a .git; else the current one. */
static char *find_root(void)
{
	char *current = getcwd(NULL, 0), *start = vob_format("%s/", current ?: "");

	free(current);
	for (int length = (int)strlen(start); length > 0; length--) {
		char *git = vob_format("%.*s.git", length, start);
		bool found = start[length - 1] == '/' && !access(git, F_OK);

		free(git);
		if (found) {
			start[length] = '\0';
			break;
		}
	}
	return start;
}

static json_t *uri(const char *scheme, const char *path)
{
	char *text = vob_zalloc(strlen(scheme) + 3 * strlen(path) + 1), *end = stpcpy(text, scheme);
	json_t *string;

	for (const unsigned char *c = (const unsigned char *)path; *c; c++)
		end += sprintf(end, isalnum(*c) || strchr("/-._~", *c) ? "%c" : "%%%02X", *c);
	string = json_string(text);
	free(text);
	return string;
}

/* Braces would begin a placeholder, and brackets a link. */
static json_t *message(const char *text)
{
	char *escaped = vob_zalloc(2 * strlen(text) + 1), *end = escaped;
	bool may_have_link = strstr(text, "](");
	json_t *object;

	for (; *text; text++) {
		if (strchr("{}", *text))
			*end++ = *text;
		else if (may_have_link && strchr("[]", *text))
			*end++ = '\\';
		*end++ = *text;
	}
	object = json_pack("{so}", "text", vob_json_text(escaped));
	free(escaped);
	return object;
}

/* Code with no file, such as "<string>", keeps its name. */
static json_t *artifact_of(const json_t *place)
{
	const char *file = text_at(place, "file");
	char real[PATH_MAX];

	if (realpath(file, real))
		file = real;
	if (*file == '/' && strncmp(file, root, strlen(root)) != 0)
		return json_pack("{so}", "uri", uri("file://", file));
	if (*file == '/')
		file += strlen(root);
	return json_pack("{so ss}", "uri", uri("", *file ? file : "unknown"), "uriBaseId", ROOT_ID);
}

static json_t *location_of(const json_t *place)
{
	json_int_t line = number_at(place, "line");
	json_t *location = json_pack("{s{so s{sI}}}", "physicalLocation", "artifactLocation",
				     artifact_of(place), "region", "startLine",
				     line > 0 ? line : 1);

	if (*text_at(place, "function"))
		json_object_set_new(location, "logicalLocations",
				    json_pack("[{ss}]", "name", text_at(place, "function")));
	return location;
}

static bool is_in_repository(const json_t *place)
{
	char real[PATH_MAX];

	return realpath(text_at(place, "file"), real) && !strncmp(real, root, strlen(root));
}

static bool is_same_line(const json_t *a, const json_t *b)
{
	return number_at(a, "line") == number_at(b, "line") &&
	       !strcmp(text_at(a, "file"), text_at(b, "file"));
}

/* The frames inside the user's line are passed over: installed packages may be under the root. */
static const json_t *line_in_repository(const json_t *site)
{
	const json_t *user = json_object_get(site, "user"), *frame;
	const json_t *first = json_is_object(user) ? user : site;
	bool is_outside_first = false;
	size_t i;

	if (is_in_repository(first))
		return first;
	json_array_foreach(json_object_get(site, "stack"), i, frame) {
		if (is_outside_first && is_in_repository(frame))
			return frame;
		is_outside_first |= is_same_line(frame, first);
	}
	return NULL;
}

/* Autograd's thread has none of the user's lines, unless it runs a function of theirs. */
static const json_t *line_of_access(const json_t *access)
{
	const json_t *forward = json_object_get(access, "forward");
	const json_t *place = json_is_object(json_object_get(access, "user")) ?
				      NULL :
				      line_in_repository(forward);

	return place ?: line_in_repository(access);
}

/* GitHub shows a result at one line of the repository. The latest access is where a wait belongs. */
static json_t *main_location(const json_t *finding)
{
	const json_t *accesses = json_object_get(finding, "accesses"), *place = NULL;
	size_t count = json_array_size(accesses);

	for (size_t i = count; i-- && !place;)
		place = line_of_access(json_array_get(accesses, i));
	return location_of(place ?: json_array_get(accesses, count - 1));
}

static void add_related(json_t *related, const json_t *place, const char *role, const char *detail)
{
	json_t *location;
	char *text;

	if (!*text_at(place, "file"))
		return;
	location = location_of(place);
	text = vob_format("%s%s", role, detail);
	json_object_set_new(location, "id", json_integer((json_int_t)json_array_size(related) + 1));
	json_object_set_new(location, "message", message(text));
	json_array_append_new(related, location);
	free(text);
}

static void add_site(json_t *result, const json_t *site, const char *role)
{
	const json_t *user = json_object_get(site, "user"), *frame;
	json_t *related = json_object_get(result, "relatedLocations"), *frames = json_array();
	size_t i;

	add_related(related, site, role, "");
	if (!is_same_line(user, site))
		add_related(related, user, role, ": called from here");
	add_related(related, json_object_get(site, "forward"), role, ": its forward call");
	add_related(related, json_object_get(site, "replay"), role, ": its replay");
	json_array_foreach(json_object_get(site, "stack"), i, frame)
		json_array_append_new(frames, json_pack("{so}", "location", location_of(frame)));
	if (json_array_size(frames))
		json_array_append_new(json_object_get(result, "stacks"),
				      json_pack("{so sO}", "message", message(role), "frames",
						frames));
	json_decref(frames);
}

static json_t *result_of(const json_t *finding)
{
	const char *text = text_at(finding, "text"), *kind = text_at(finding, "kind");
	json_t *result, *access;
	size_t i;

	result = json_pack("{ss ss so s[o] s[] s[]}", "ruleId", kind, "level",
			   text_at(finding, "severity"), "message",
			   message(strstr(text, text_at(finding, "summary")) ?: text), "locations",
			   main_location(finding), "relatedLocations", "stacks");
	/* The number keeps two equal accesses apart, since SARIF wants its stacks distinct. */
	json_array_foreach(json_object_get(finding, "accesses"), i, access) {
		char *role = vob_format("%zu. %s on %s", i + 1, text_at(access, "action"),
					text_at(access, "stream"));

		add_site(result, access, role);
		free(role);
	}
	add_site(result, json_object_get(finding, "memory"), "allocation");
	return result;
}

static void add_rule(json_t *rules, const json_t *finding)
{
	const char *kind = text_at(finding, "kind"), *summary = text_at(finding, "summary");
	const json_t *rule;
	size_t i;

	json_array_foreach(rules, i, rule)
		if (!strcmp(text_at(rule, "id"), kind))
			return;
	json_array_append_new(
		rules, json_pack("{ss so so so s{ss}}", "id", kind, "shortDescription",
				 message(summary), "fullDescription", message(summary), "help",
				 message("The last line of each result says how to mend it."),
				 "defaultConfiguration", "level", text_at(finding, "severity")));
}

/* Advice is a note, at its own line. */
static void add_advice(json_t *rules, json_t *results, json_t *advice)
{
	json_t *finding = json_pack("{ss ss ss}", "kind", "needless-wait", "severity", "note",
				    "summary", "a weaker call could replace a wait");
	const char *text = text_at(advice, "text");

	add_rule(rules, finding);
	json_array_append_new(
		results,
		json_pack("{ss ss so s[o]}", "ruleId", text_at(finding, "kind"), "level", "note",
			  "message", message(strstr(text, text_at(advice, "summary")) ?: text),
			  "locations", location_of(line_of_access(advice) ?: advice)));
	json_decref(finding);
}

static void notify(json_t *notifications, const char *level, const char *text)
{
	json_array_append_new(notifications,
			      json_pack("{ss so}", "level", level, "message", message(text)));
}

/* A run with no results must not look clean if it saw nothing. */
static json_t *invocation_of(const json_t *report)
{
	const char *incomplete = text_at(report, "incomplete");
	json_t *notifications = json_array(), *process;
	size_t i;

	if (*incomplete)
		notify(notifications, "error", incomplete);
	if (!number_at(report, "commands"))
		notify(notifications, "warning", "There was no device work to check.");
	json_array_foreach(json_object_get(report, "unchecked"), i, process) {
		char *text = vob_format("%s went unchecked: %s.", text_at(process, "name"),
					text_at(process, "reason"));

		notify(notifications, "warning", text);
		free(text);
	}
	return json_pack("{sb so}", "executionSuccessful", !*incomplete,
			 "toolExecutionNotifications", notifications);
}

json_t *report_as_sarif(const json_t *report)
{
	json_t *rules = json_array(), *results = json_array(), *finding, *run;
	size_t i;

	root = find_root();
	json_array_foreach(json_object_get(report, "findings"), i, finding) {
		add_rule(rules, finding);
		json_array_append_new(results, result_of(finding));
	}
	json_array_foreach(json_object_get(report, "advice"), i, finding)
		add_advice(rules, results, finding);
	run = json_pack("{s{s{ss ss so}} s[o] s{s{so}} so s{sI sI sI}}", "tool", "driver", "name",
			"vaccel", "semanticVersion", vaccel_version(), "rules", rules,
			"invocations", invocation_of(report), "originalUriBaseIds", ROOT_ID, "uri",
			uri("file://", root), "results", results, "properties", "processes",
			number_at(report, "processes"), "streams", number_at(report, "streams"),
			"commands", number_at(report, "commands"));
	free(root);
	return json_pack("{ss ss s[o]}", "$schema", SCHEMA, "version", "2.1.0", "runs", run);
}
