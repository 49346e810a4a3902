/* SPDX-License-Identifier: MIT */
/* What a program has in Bochs, with no system under it. */
#ifndef TESTS_METAL_H
#define TESTS_METAL_H

/* Memory that nothing else uses, 32 MiB of each. */
#define METAL_HEAP ((void *)0x2000000)
#define METAL_SCRATCH ((void *)0x4000000)

/* The program. */
void metal_main(void);

/* A line of output: @text and @number. */
void metal_say(const char *text, unsigned int number);

#endif
