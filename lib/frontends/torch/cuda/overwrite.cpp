// SPDX-License-Identifier: MIT
/*
 * The three changes that CUDA mode needs and PyTorch has no interface for. Each is tried out as
 * soon as it is made, so that a build on which one fails is refused rather than half converted.
 *
 * Loading ahead of PyTorch would avoid them, but needs LD_PRELOAD or a .pth file, which would
 * reach every process of the user's, and cannot help one that has imported torch already.
 */
#include <cstring>
#include <link.h>
#include <span>
#include <sys/mman.h>
#include <unistd.h>

#include "mode.h"

namespace c10::vaccel {
namespace {

/* Make PyTorch's libraries call @replacement where they import the function named @symbol. */
struct Rebinding {
	const char *symbol;
	void *replacement;
};

/* The loader makes the slots that lie in the RELRO segment read-only once it has filled them. */
void write_slot(const dl_phdr_info &library, uintptr_t slot, void *value)
{
	const uintptr_t page_size = getpagesize(), page = slot & -page_size;
	int protection = PROT_READ | PROT_WRITE;

	TORCH_CHECK(!mprotect((void *)page, page_size, protection), "vaccel cannot rebind ",
		    library.dlpi_name, ": ", std::strerror(errno));
	*(void **)slot = value;
	for (const ElfW(Phdr) & segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
		const uintptr_t start = library.dlpi_addr + segment.p_vaddr;

		if (segment.p_type == PT_GNU_RELRO && slot >= start &&
		    page + page_size <= start + segment.p_memsz)
			protection = PROT_READ;
	}
	mprotect((void *)page, page_size, protection);
}

uintptr_t dynamic_entry(const dl_phdr_info &library, ElfW(Sxword) tag)
{
	for (const ElfW(Phdr) & segment : std::span(library.dlpi_phdr, library.dlpi_phnum))
		if (segment.p_type == PT_DYNAMIC)
			for (auto *entry = (const ElfW(Dyn) *)(library.dlpi_addr + segment.p_vaddr);
			     entry->d_tag != DT_NULL; entry++)
				if (entry->d_tag == tag)
					return entry->d_un.d_val;
	return 0;
}

void rebind_in(const dl_phdr_info &library, const Rebinding &rebinding)
{
	const auto *symbols = (const ElfW(Sym) *)dynamic_entry(library, DT_SYMTAB);
	const auto *names = (const char *)dynamic_entry(library, DT_STRTAB);

	/* An import is in the first table, or in the second if the library has no PLT. */
	for (const auto &[table, bytes] :
	     { std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ) })
		for (const ElfW(Rela) & relocation :
		     std::span((const ElfW(Rela) *)dynamic_entry(library, table),
			       dynamic_entry(library, bytes) / sizeof(ElfW(Rela))))
			if (const size_t symbol = ELF64_R_SYM(relocation.r_info);
			    symbol &&
			    !std::strcmp(names + symbols[symbol].st_name, rebinding.symbol))
				write_slot(library, library.dlpi_addr + relocation.r_offset,
					   rebinding.replacement);
}

void rebind(const Rebinding &rebinding)
{
	std::vector<dl_phdr_info> libraries;

	dl_iterate_phdr(
		[](dl_phdr_info *library, size_t, void *all) {
			static_cast<std::vector<dl_phdr_info> *>(all)->push_back(*library);
			return 0;
		},
		&libraries);
	for (const dl_phdr_info &library : libraries)
		if (const std::string_view name = library.dlpi_name;
		    name.ends_with("/libtorch_cpu.so") || name.ends_with("/libtorch_python.so"))
			rebind_in(library, rebinding);
}

/* Stands in for the constructor Device(const std::string &). */
void parse_device(Device *self, const std::string &name)
{
	const bool is_ours = name == "vaccel" || name.starts_with("vaccel:");

	new (self) Device(is_ours ? "cuda" + name.substr(std::strlen("vaccel")) : name);
}

bool never()
{
	return false;
}

} // namespace

void overwrite_pytorch()
{
	/*
	 * PyTorch made its CUDA hooks while it was loaded, and keeps them. They are nothing but a
	 * vtable pointer, and so are ours, which can therefore be made in the same place.
	 */
	static_assert(sizeof(CudaHooks) == sizeof(at::CUDAHooksInterface));
	new (const_cast<at::CUDAHooksInterface *>(&at::detail::getCUDAHooks())) CudaHooks;
	TORCH_CHECK(at::detail::getCUDAHooks().getCUDADeviceAllocator() == device_allocator(),
		    "vaccel cannot replace the CUDA hooks of this build of PyTorch");

	/* Once PrivateUse1 is named "vaccel", it would be the accelerator for good. */
	rebind({ "_ZN3c1033is_privateuse1_backend_registeredEv", (void *)never });
	TORCH_CHECK(at::getAccelerator() == kCUDA,
		    "vaccel cannot make CUDA the accelerator of this build of PyTorch");

	/* "vaccel" becomes a second name of cuda. Python's half tries this one out. */
	rebind({ "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
		 (void *)parse_device });
}

} // namespace c10::vaccel
