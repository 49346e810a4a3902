/* SPDX-License-Identifier: MIT */
/*
 * A boot sector that maps 128 MiB as they are, enters 64-bit mode with AVX-512 enabled, and calls
 * the program at ENTRY. It loads that from the sectors that follow, to below 640 KiB.
 */
	.code16
	.globl _start
_start:	xor %ax, %ax
	mov %ax, %ds
	mov %ax, %ss
	mov $0x7c00, %sp
1:	mov $0x42, %ah			/* read from the disk in %dl, as the packet says */
	mov $packet, %si
	int $0x13
	addw $64 * 512 / 16, segment
	addw $64, sector
	cmpw $0x9800, segment
	jb 1b

	cli
	in $0x92, %al			/* the A20 line */
	or $2, %al
	out %al, $0x92
	xor %ax, %ax			/* three levels of page tables, from 0x1000 */
	mov %ax, %es
	mov $0x1000, %di
	mov $0x1800, %cx
	rep stosw
	movl $0x2003, 0x1000
	movl $0x3003, 0x2000
	mov $0x3000, %di
	mov $0x83, %eax
	mov $64, %cx
2:	mov %eax, (%di)
	add $0x200000, %eax
	add $8, %di
	loop 2b
	mov $0x40620, %eax		/* PAE, SSE and XSAVE */
	mov %eax, %cr4
	mov $0x1000, %eax
	mov %eax, %cr3
	mov $0xc0000080, %ecx		/* long mode */
	rdmsr
	or $0x100, %eax
	wrmsr
	lgdt table
	mov $0x80000023, %eax		/* paging and protection */
	mov %eax, %cr0
	ljmp $8, $3f

	.code64
3:	mov $0x7000000, %rsp
	xor %ecx, %ecx
	xor %edx, %edx
	mov $0xe7, %eax			/* the state of x87, SSE, AVX and AVX-512 */
	xsetbv
	mov $ENTRY, %eax
	call *%rax

	.p2align 3
segments: .quad 0, 0x00209a0000000000
table:	.word 15
	.long segments
packet:	.word 16, 64, 0
segment: .word ENTRY / 16
sector:	.quad 1
	.org 510
	.word 0xaa55
