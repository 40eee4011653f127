//! What differs by processor. Code branches on a constant, so every build checks both sides.

/// True on aarch64, false on x86-64. `cargo xtask build-ebpf` sets it for the kernel programs.
pub const IS_ARM: bool = cfg!(target_arch = "aarch64")
    || (cfg!(target_arch = "bpf") && option_env!("RPROF_BPF_AARCH64").is_some());

/// Pointer authentication signs a return address in the bits above these.
pub const CODE_ADDRESS_MASK: u64 = if IS_ARM { (1 << 48) - 1 } else { u64::MAX };

/// Positions in the kernel's `pt_regs`.
pub mod word {
    use super::IS_ARM;

    /// The number of words that a uprobe is given.
    pub const COUNT: usize = if IS_ARM { 34 } else { 21 };
    pub const PC: usize = if IS_ARM { 32 } else { 16 };
    pub const SP: usize = if IS_ARM { 31 } else { 19 };
    pub const FLAGS: usize = if IS_ARM { 33 } else { 18 };
    pub const ARGUMENTS: [usize; 6] =
        if IS_ARM { [0, 1, 2, 3, 4, 5] } else { [14, 13, 12, 11, 9, 8] };
    /// The register in which Go keeps the current goroutine.
    pub const GOROUTINE: usize = if IS_ARM { 28 } else { 1 };
    pub const RESULT: usize = if IS_ARM { 0 } else { 10 };
    pub const ARM_LINK: usize = 30;
    /// The system call's number, or negative outside one. On Arm only the low half counts.
    pub const SYSTEM_CALL: usize = if IS_ARM { 35 } else { 15 };
}
