package keyed

import "syscall"

// preferHugePages spares a large table most of its page faults and address translations.
func preferHugePages(memory []byte) {
	_ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE) // It is only advice.
}
