// SPDX-License-Identifier: MIT
#include "metal.h"

#include <stddef.h>

#define CONSOLE_PORT 0xe9
#define SHUTDOWN_PORT 0x8900

void *memset(void *to, int value, size_t count)
{
	for (size_t i = 0; i < count; i++)
		((char *)to)[i] = (char)value;
	return to;
}

void *memmove(void *to, const void *from, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t at = to < from ? i : count - 1 - i;

		((char *)to)[at] = ((const char *)from)[at];
	}
	return to;
}

void *memcpy(void *to, const void *from, size_t count)
{
	return memmove(to, from, count);
}

static void send(unsigned short port, const char *text)
{
	for (; *text; text++)
		__asm__ volatile("outb %0, %1" : : "a"(*text), "d"(port));
}

void metal_say(const char *text, unsigned int number)
{
	char digits[16] = { [14] = '\n' }, *first = &digits[14];

	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	*--first = ' ';
	send(CONSOLE_PORT, "vaccel: ");
	send(CONSOLE_PORT, text);
	send(CONSOLE_PORT, first);
}

__attribute__((section(".entry"), used)) static void start(void)
{
	__builtin_cpu_init();
	__builtin_ia32_ldmxcsr(0x9fc0); /* flush denormals, as the hosts do */
	metal_main();
	send(SHUTDOWN_PORT, "Shutdown");
}
