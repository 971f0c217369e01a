/* Preloaded into a process on x86-64 Linux, this makes its processor seem to lack AVX-512.
 *
 * XLA's matrix kernels ignore --xla_cpu_max_isa and ask the processor, so only this holds every library to AVX2.
 * The kernel turns each CPUID instruction into a signal, and the handler answers it with those bits cleared. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (*(unsigned short *)registers[REG_RIP] != 0xA20F) { /* Not CPUID, so a real fault. */
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && subleaf == 0) b &= ~0xDC230000, c &= ~0x5842, d &= ~0x3C0010C; /* AVX-512 and AMX */
    if (leaf == 7 && subleaf == 1) a &= ~0x20, d &= ~0x80000;                       /* its BF16, and AVX10 */
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void begin(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("this machine cannot hide AVX-512");
        exit(1);
    }
}
