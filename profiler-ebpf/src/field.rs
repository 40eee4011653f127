//! Reads a field of one of the kernel's structs.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;

/// The field at `offset`, by a plain load. That is ten times as quick as [`field`], but the verifier
/// must know the struct's type, and `offset` must be a constant to it.
#[inline(always)]
pub fn typed_field<T>(base: u64, offset: u32) -> T {
    // SAFETY: the verifier checks the offset, and a load that faults gives zero. Volatile, so that
    // reads of fields are not merged.
    unsafe { (base.wrapping_add(offset.into()) as *const T).read_volatile() }
}

/// The field at `offset`, or zero if it cannot be read.
#[inline(always)]
pub fn field<T>(base: u64, offset: u32) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    let address = base.wrapping_add(offset.into()) as *const _;
    // SAFETY: the helper checks the address and fills the buffer, with zeros if it fails. Every
    // `T` used here holds only integers.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address);
        value.assume_init()
    }
}
