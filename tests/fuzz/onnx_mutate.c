// SPDX-License-Identifier: MIT
/*
 * Changing bytes mostly breaks a message, and then only the parser is tried. So most mutations
 * change a few fields instead: a number to an awkward one, a name to another, a list's length, or a
 * node's operator.
 */
#include <stdlib.h>

#include "model/lower/lower.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed);

/**
 * struct choice - one element of one field, drawn evenly from all in a message
 * @seed: for random numbers.
 * @seen: elements so far.
 * @field: the chosen one's.
 * @element: where it is.
 * @count: the length of its list, or NULL.
 * @text: any string of the message.
 */
struct choice {
	unsigned int seed;
	unsigned int seen;
	const ProtobufCFieldDescriptor *field;
	void *element;
	size_t *count;
	char *text;
};

static unsigned int below(struct choice *choice, unsigned int limit)
{
	return rand_r(&choice->seed) % limit;
}

static void choose(struct choice *choice, ProtobufCMessage *message)
{
	for (unsigned int i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		void *quantifier = (char *)message + field->quantifier_offset;
		size_t *count = field->label == PROTOBUF_C_LABEL_REPEATED ? quantifier : NULL;
		void **elements = (void **)((char *)message + field->offset);

		if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ?
			    *(uint32_t *)quantifier != field->id :
			    !count && field->quantifier_offset && !*(int *)quantifier)
			continue;
		if (field->type != PROTOBUF_C_TYPE_MESSAGE &&
		    field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_INT64 &&
		    (count || field->type != PROTOBUF_C_TYPE_INT32))
			continue;
		elements = count ? *elements : elements;
		for (size_t at = 0; at < (count ? *count : 1); at++) {
			bool number = field->type == PROTOBUF_C_TYPE_INT64 ||
				      field->type == PROTOBUF_C_TYPE_INT32;

			if (!number && !elements[at])
				continue;
			if (!below(choice, ++choice->seen))
				*choice = (struct choice){
					choice->seed,  choice->seen, field,
					&elements[at], count,	     choice->text
				};
			if (field->type == PROTOBUF_C_TYPE_MESSAGE)
				choose(choice, elements[at]);
			else if (!number && (!choice->text || !below(choice, 8)))
				choice->text = elements[at];
		}
	}
}

static const char *any_operator(struct choice *choice)
{
	const struct lowering *family = lowering_families[below(choice, LOWERING_FAMILIES)];
	unsigned int count = 1;

	while (family[count].name)
		count++;
	return family[below(choice, count)].name;
}

static void change(struct choice *choice)
{
	static const int64_t awkward[] = { INT64_MIN, INT64_MAX, INT32_MAX,
					   1LL << 32, 1LL << 40, 255 };
	const ProtobufCFieldDescriptor *field = choice->field;

	if (choice->count && !below(choice, 4))
		--*choice->count;
	else if (field->type == PROTOBUF_C_TYPE_INT32)
		*(int32_t *)choice->element = below(choice, 17);
	else if (field->type == PROTOBUF_C_TYPE_INT64)
		*(int64_t *)choice->element = below(choice, 4) ?
						      (int)below(choice, 10) - 3 :
						      awkward[below(choice, ARRAY_SIZE(awkward))];
	else if (!strcmp(field->name, "op_type"))
		*(const char **)choice->element = any_operator(choice);
	else if (field->type == PROTOBUF_C_TYPE_STRING)
		*(const char **)choice->element = below(choice, 4) ? choice->text : "";
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	struct arena arena = {};
	ProtobufCAllocator allocator = onnx_allocator(&arena);
	Onnx__ModelProto *model = seed % 4 ? onnx__model_proto__unpack(&allocator, size, data) :
					     NULL;
	struct choice choice = { .seed = seed };

	for (unsigned int left = model ? 1 + below(&choice, 3) : 0; left--;) {
		choice = (struct choice){ .seed = choice.seed };
		choose(&choice, &model->base);
		if (choice.field)
			change(&choice);
	}
	if (model && onnx__model_proto__get_packed_size(model) <= room)
		size = onnx__model_proto__pack(model, data);
	else
		size = LLVMFuzzerMutate(data, size, room);
	arena_free(&arena);
	return size;
}
