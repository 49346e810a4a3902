// SPDX-License-Identifier: MIT
#include "npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE 6
#define MAX_HEADER_SIZE (1 << 20)
#define FIRST_READ_SIZE (1 << 20)

#define refuse(why, ...) (snprintf(why, NPY_WHY_SIZE, __VA_ARGS__), false)

static const char *const codes[] = {
	[VACCEL_TYPE_BOOL] = "b1", [VACCEL_TYPE_U8] = "u1",   [VACCEL_TYPE_I8] = "i1",
	[VACCEL_TYPE_U16] = "u2",  [VACCEL_TYPE_I16] = "i2",  [VACCEL_TYPE_U32] = "u4",
	[VACCEL_TYPE_I32] = "i4",  [VACCEL_TYPE_U64] = "u8",  [VACCEL_TYPE_I64] = "i8",
	[VACCEL_TYPE_F16] = "f2",  [VACCEL_TYPE_BF16] = "u2", [VACCEL_TYPE_F32] = "f4",
	[VACCEL_TYPE_F64] = "f8",
};

/* How the elements lie in the file. */
struct layout {
	bool big_endian;
	bool column_major;
};

/* The header is a Python dictionary. These move @at past what they take. */

static bool take(char **at, const char *word)
{
	*at += strspn(*at, " \t\n\r");
	if (strncmp(*at, word, strlen(word)))
		return false;
	*at += strlen(word);
	return true;
}

static const char *take_string(char **at)
{
	char *text, *end;

	if (!take(at, "'") && !take(at, "\""))
		return NULL;
	text = *at;
	end = strchr(text, text[-1]);
	if (!end)
		return NULL;
	*end = 0;
	*at = end + 1;
	return text;
}

static const char *kind_name(char kind)
{
	switch (kind) {
	case 'O':
		return "Python objects";
	case 'U':
	case 'S':
		return "strings";
	case 'c':
		return "complex numbers";
	case 'M':
	case 'm':
		return "times";
	default:
		return "elements";
	}
}

static bool take_type(char **at, struct vaccel_array *array, struct layout *layout, char *why)
{
	const char *text = take_string(at), *code;

	if (!text)
		return refuse(why, "a structured dtype is not supported");
	layout->big_endian = *text == '>';
	code = text + (*text && strchr("<>|=", *text));
	for (array->type = VACCEL_TYPE_BOOL; array->type <= VACCEL_TYPE_F64; array->type++)
		if (!strcmp(code, codes[array->type]))
			return true;
	return refuse(why, "%s of dtype '%.40s' are not supported", kind_name(*code), text);
}

static bool take_shape(char **at, struct vaccel_array *array, char *why)
{
	bool more = take(at, "(");

	for (array->rank = 0; !take(at, ")"); more = take(at, ",")) {
		if (!more || **at < '0' || **at > '9')
			return refuse(why, "the shape in its header is damaged");
		if (array->rank == VACCEL_MAX_RANK)
			return refuse(why, "more than %d dimensions are not supported",
				      VACCEL_MAX_RANK);
		array->dims[array->rank++] = strtoll(*at, at, 10);
		take(at, "L");
	}
	return true;
}

static bool parse_header(char *at, struct vaccel_array *array, struct layout *layout, char *why)
{
	bool more = take(&at, "{"), has_shape = false, has_order = false;

	for (; more && !take(&at, "}"); more = take(&at, ",") || *at == '}') {
		const char *key = take_string(&at);

		if (!key || !take(&at, ":"))
			return refuse(why, "its header is damaged");
		if (!strcmp(key, "descr")) {
			if (!take_type(&at, array, layout, why))
				return false;
		} else if (!strcmp(key, "shape")) {
			has_shape = take_shape(&at, array, why);
			if (!has_shape)
				return false;
		} else if (!strcmp(key, "fortran_order")) {
			layout->column_major = take(&at, "True");
			has_order = layout->column_major || take(&at, "False");
		}
	}
	return (more && array->type && has_shape && has_order) ||
	       refuse(why, "its header is damaged");
}

/* Memory grows with what is really there, whatever a header promises. */
static bool read_bytes(FILE *file, const char *what, uint64_t size, void **data, char *why)
{
	uint64_t got = 0;

	for (uint64_t room = FIRST_READ_SIZE;; room *= 4) {
		char *grown;

		room = room < size ? room : size;
		grown = realloc(*data, room + 1);
		if (!grown)
			return refuse(why, "no memory for %" PRIu64 " bytes", size);
		*data = grown;
		got += fread(grown + got, 1, room - got, file);
		grown[got] = 0;
		if (got == size)
			return true;
		if (got < room)
			break;
	}
	if (ferror(file))
		return refuse(why, "%s", strerror(errno));
	return refuse(why, "truncated: %s has %" PRIu64 " of its %" PRIu64 " bytes", what, got,
		      size);
}

static bool read_header(FILE *file, struct vaccel_array *array, struct layout *layout, char *why)
{
	unsigned char start[MAGIC_SIZE + 2] = {};
	uint32_t size = 0;
	void *header = NULL;
	bool done;

	if (!fread(start, sizeof(start), 1, file) && ferror(file))
		return refuse(why, "%s", strerror(errno));
	if (!memcmp(start, "PK", 2))
		return refuse(why, "is an archive, such as .npz, not a .npy file");
	if (memcmp(start, MAGIC, MAGIC_SIZE))
		return refuse(why, "not a .npy file");
	if (!feof(file) && (start[MAGIC_SIZE] < 1 || start[MAGIC_SIZE] > 3))
		return refuse(why, ".npy version %d.%d is not supported", start[MAGIC_SIZE],
			      start[MAGIC_SIZE + 1]);
	if (!fread(&size, start[MAGIC_SIZE] == 1 ? 2 : 4, 1, file))
		return refuse(why, "truncated: it has no header");
	if (size > MAX_HEADER_SIZE)
		return refuse(why, "its header of %" PRIu32 " bytes is too long", size);
	done = read_bytes(file, "the header", size, &header, why) &&
	       parse_header(header, array, layout, why);
	free(header);
	return done;
}

static void swap_bytes(struct vaccel_array *array)
{
	size_t size = vaccel_type_size(array->type);

	for (char *at = array->data; at < (char *)array->data + array->bytes; at += size) {
		for (size_t i = 0; i < size / 2; i++) {
			char byte = at[i];

			at[i] = at[size - 1 - i];
			at[size - 1 - i] = byte;
		}
	}
}

static bool make_row_major(struct vaccel_array *array, char *why)
{
	size_t size = vaccel_type_size(array->type);
	char *data = malloc(array->bytes + 1);

	if (!data)
		return refuse(why, "no memory for %" PRIu64 " bytes", array->bytes);
	for (size_t from = 0; from < array->bytes / size; from++) {
		size_t to = 0, rest = from;

		for (unsigned int i = 0; i < array->rank; rest /= array->dims[i++])
			to = to * array->dims[i] + rest % array->dims[i];
		memcpy(data + to * size, (char *)array->data + from * size, size);
	}
	free(array->data);
	array->data = data;
	return true;
}

static bool read_array(FILE *file, struct vaccel_array *array, char *why)
{
	struct layout layout = {};
	int64_t bytes;

	if (!read_header(file, array, &layout, why))
		return false;
	bytes = vaccel_type_size(array->type);
	for (unsigned int i = 0; i < array->rank; i++)
		if (__builtin_mul_overflow(bytes, array->dims[i], &bytes))
			return refuse(why, "the shape in its header is too large");
	array->bytes = bytes;
	if (!read_bytes(file, "the array", array->bytes, &array->data, why))
		return false;
	if (getc(file) != EOF)
		return refuse(why, "more follows its array: it holds several, or is damaged");
	if (layout.big_endian)
		swap_bytes(array);
	return !layout.column_major || make_row_major(array, why);
}

bool npy_read(FILE *file, struct vaccel_array *array, char why[NPY_WHY_SIZE])
{
	*array = (struct vaccel_array){};
	if (read_array(file, array, why))
		return true;
	free(array->data);
	array->data = NULL;
	return false;
}

bool npy_write(FILE *file, const struct vaccel_array *array)
{
	const int start_size = MAGIC_SIZE + 4;
	char header[100 + VACCEL_MAX_RANK * 24];
	int used, size;

	used = sprintf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
		       vaccel_type_size(array->type) == 1 ? '|' : '<', codes[array->type]);
	for (unsigned int i = 0; i < array->rank; i++)
		used += sprintf(header + used, "%s%" PRId64, i ? ", " : "", array->dims[i]);
	used += sprintf(header + used, "%s), }", array->rank == 1 ? "," : "");

	/* With its newline, the header is padded so that the data is aligned to 64 bytes. */
	size = (start_size + used + 64) / 64 * 64 - start_size;
	fprintf(file, MAGIC "\1%c%c%c%-*s\n", 0, size & 0xff, size >> 8, size - 1, header);
	if (array->bytes)
		fwrite(array->data, array->bytes, 1, file);
	return !ferror(file);
}
