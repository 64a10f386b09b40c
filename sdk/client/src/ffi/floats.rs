//! A thread inherits its creator's floating-point mode. Engines flush subnormal numbers to zero, and so does any program
//! that is linked with `-ffast-math`. A module would then compute other bits than the zone's.

#[cfg(target_arch = "aarch64")]
mod control {
    pub(super) const DEFAULT: u64 = 0;
    #[cfg(test)]
    pub(super) const FLUSHING: u64 = 1 << 24;

    pub(super) unsafe fn set(mode: u64) {
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) mode) };
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
mod control {
    pub(super) const DEFAULT: u32 = 0x1f80;
    #[cfg(test)]
    pub(super) const FLUSHING: u32 = DEFAULT | 0x8040;

    pub(super) unsafe fn set(mode: u32) {
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mode) };
    }
}

/// Gives this thread the mode that WebAssembly specifies, and that Rust assumes.
pub fn use_default_mode() {
    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64", target_arch = "x86"))]
    unsafe {
        control::set(control::DEFAULT)
    };
}

#[cfg(all(test, any(target_arch = "aarch64", target_arch = "x86_64")))]
#[test]
fn a_clients_threads_keep_subnormal_numbers_in_a_program_that_flushes_them() {
    let halve = || std::hint::black_box(std::hint::black_box(f32::MIN_POSITIVE) / 2.0).to_bits();
    unsafe { control::set(control::FLUSHING) };
    let (own, theirs) = (halve(), crate::client::spawn("test", halve));
    use_default_mode();
    assert_eq!((own, theirs.unwrap().join().unwrap()), (0, 1 << 22));
}
