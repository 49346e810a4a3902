/* SPDX-License-Identifier: MIT */
/* What kmod/device/base.h asks of a host, in a process. */
#ifndef VDEV_HOST_BASE_H
#define VDEV_HOST_BASE_H

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s8 s8;
typedef __s16 s16;
typedef __s32 s32;
typedef __s64 s64;

#define U16_MAX ((u16)UINT16_MAX)
#define U32_MAX ((u32)UINT32_MAX)
#define U64_MAX ((u64)UINT64_MAX)
#define S32_MAX ((s32)INT32_MAX)
#define S64_MAX ((s64)INT64_MAX)
#define S64_MIN ((s64)INT64_MIN)

/* The C library's version leaves out the keyword under some compilers. */
#undef __always_inline
#define __always_inline inline __attribute__((__always_inline__))
#define noinline __attribute__((__noinline__))
#define fallthrough __attribute__((__fallthrough__))
#define __aligned(bytes) __attribute__((__aligned__(bytes)))
#define __cold __attribute__((__cold__))
#define __maybe_unused __attribute__((__unused__))
#define __always_unused __attribute__((__unused__))
#define __printf(format, first) __attribute__((__format__(__printf__, format, first)))
#define ____cacheline_aligned __aligned(64)

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define barrier() __asm__ volatile("" ::: "memory")
#define BUILD_BUG_ON(condition) _Static_assert(!(condition), #condition)

/* Integers and pointers only. They are atomic, so that ThreadSanitizer knows them too. */
#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif
#ifndef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#endif
#define sizeof_field(type, member) sizeof(((type *)0)->member)
#define offsetofend(type, member) (offsetof(type, member) + sizeof_field(type, member))

#define BIT(n) (1UL << (n))
#define BIT_ULL(n) (1ULL << (n))
#define DIV_ROUND_UP(n, d) (((n) + (d)-1) / (d))
#define roundup(n, d) (DIV_ROUND_UP(n, d) * (d))
#define rounddown(n, d) ((n) - (n) % (d))

/* These take a power of two. */
#define round_down(n, d) ((n) & ~((__typeof__(n))(d)-1))
#define round_up(n, d) round_down((n) + ((__typeof__(n))(d)-1), d)
#define ALIGN(n, d) round_up(n, d)
#define IS_ALIGNED(n, d) (!((n) & ((__typeof__(n))(d)-1)))

/* Each use names its temporaries anew, so that uses can nest. */
#define vdev_pick_as(a, op, b, n)               \
	({                                      \
		__auto_type a_##n = (a);        \
		__auto_type b_##n = (b);        \
		a_##n op b_##n ? a_##n : b_##n; \
	})
#define vdev_pick(a, op, b, n) vdev_pick_as(a, op, b, n)
#define min(a, b) vdev_pick(a, <, b, __COUNTER__)
#define max(a, b) vdev_pick(a, >, b, __COUNTER__)
#define min3(a, b, c) min(min(a, b), c)
#define clamp(value, low, high) min(max(value, low), high)
#define min_t(type, a, b) min((type)(a), (type)(b))
#define max_t(type, a, b) max((type)(a), (type)(b))
#define clamp_t(type, value, low, high) min_t(type, max_t(type, value, low), high)
#define swap(a, b)                    \
	do {                          \
		__auto_type a_ = (a); \
		(a) = (b);            \
		(b) = a_;             \
	} while (0)

#define check_mul_overflow(a, b, result) __builtin_mul_overflow(a, b, result)

/* The embedded device shares its user's address space, so speculation has nothing to leak. */
#define array_index_nospec(index, size) ((void)(size), (index))

#define hweight64(word) ((unsigned int)__builtin_popcountll(word))
#define __ffs(word) ((unsigned long)__builtin_ctzl(word))
#define __ffs64(word) ((unsigned int)__builtin_ctzll(word))
#define ilog2(n) (63 - __builtin_clzll(n))

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

static inline int fls64(u64 word)
{
	return word ? ilog2(word) + 1 : 0;
}

static inline bool is_power_of_2(unsigned long n)
{
	return n && !(n & (n - 1));
}

static inline unsigned long roundup_pow_of_two(unsigned long n)
{
	return 1UL << fls64(n - 1);
}

/* The first byte that is not @value, or NULL. */
static inline void *memchr_inv(const void *start, int value, size_t size)
{
	for (const u8 *byte = start; size; byte++, size--)
		if (*byte != (u8)value)
			return (void *)byte;
	return NULL;
}

#endif
