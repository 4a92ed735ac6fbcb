# Each kind of rule, and code without CFI. It is never run.
	.text
	.globl _start
_start:
	xor %ebp, %ebp
	call plain
	call undescribed
	hlt

plain:
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	.cfi_remember_state
	nop
	.cfi_def_cfa %rbx, 32
	.cfi_offset %rbx, -24
	nop
	.cfi_register %rip, %rdi
	.cfi_def_cfa %rsp, 0
	.cfi_restore %rbp
	nop
	.cfi_restore_state
	ret
	.cfi_endproc

expressions:
	.cfi_startproc
	# PLT, indirect, indexed, realigned
	.cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
	nop
	.cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8
	nop
	.cfi_escape 0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8
	nop
	.cfi_escape 0x0f, 3, 0x76, 0x78, 0x06, 0x10, 6, 2, 0x76, 0
	ret
	.cfi_endproc

complex:
	.cfi_startproc
	# A loop that counts down, a division, an address, and a load of two bytes.
	.cfi_escape 0x0f, 10, 0x35, 0x31, 0x1c, 0x12, 0x28, 0xfa, 0xff, 0x77, 16, 0x22
	.fill 8, 1, 0x90
	.cfi_escape 0x16, 3, 4, 0x73, 1, 0x33, 0x1b
	.cfi_escape 0x10, 12, 11, 0x03, 1, 2, 3, 4, 0, 0, 0, 0, 0x94, 2
	.fill 8, 1, 0x90
	.cfi_def_cfa %r12, 8
	.cfi_val_offset %rsp, 8
	.cfi_register %rbp, %r9
	.cfi_undefined %r13
	.fill 8, 1, 0x90
	.cfi_endproc

	.cfi_startproc
	.cfi_signal_frame
	.cfi_escape 0x0f, 4, 0x77, 0xa0, 1, 0x06, 0x10, 6, 3, 0x77, 0xf8, 0, 0x10, 16, 3, 0x77, 0xa8, 1
	nop
	.cfi_endproc

start_context:
	.cfi_startproc
	mov %rbx, %rsp
	mov (%rsp), %rdi
	test %rdi, %rdi
	.fill 16, 1, 0x90
	.cfi_endproc

undescribed:
	push %rbp
	mov %rsp, %rbp
	sub $32, %rsp
	lea clone(%rip), %rax
	call *%rax
	test %eax, %eax
	jz 1f
	jmp *%rdx
	and $-64, %rsp
	call vfork
1:	leave
	jmp plain
clone:
	syscall
	test %eax, %eax
	jnz 1f
	xor %ebp, %ebp
	call *%r9
1:	ret
vfork:
	pop %rdx
	syscall
	push %rdx
	ret
restorer:
	mov $15, %eax
	syscall
