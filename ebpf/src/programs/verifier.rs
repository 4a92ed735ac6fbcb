//! Accesses in the form that the verifier can follow.

use core::arch::asm;

/// `index % BOUND`, for a power of two.
///
/// The compiler drops a mask that it can prove needless, by reasoning that the verifier lacks.
#[inline(always)]
pub fn bounded<const BOUND: u64>(mut index: u64) -> usize {
    const { assert!(BOUND.is_power_of_two()) };
    // SAFETY: the instruction changes only its register.
    unsafe {
        asm!("{0} &= {1}", inout(reg) index, const BOUND - 1, options(pure, nomem, nostack));
        core::hint::assert_unchecked(index < BOUND);
    }
    index as usize
}

/// The word at `position % BOUND` in `bytes`, in one load. The compiler would make it eight,
/// because not every machine that runs BPF allows an unaligned load.
///
/// # Safety
/// `bytes` has `BOUND + 7` bytes.
#[inline(always)]
pub unsafe fn word_at<const BOUND: u64>(bytes: *const u8, position: u64) -> u64 {
    let word;
    // SAFETY: the caller vouches for the size.
    unsafe {
        let address = bytes.add(bounded::<BOUND>(position));
        asm!("{0} = *(u64 *)({1} + 0)", lateout(reg) word, in(reg) address, options(readonly, nostack));
    }
    word
}

/// Reads `place` here and now.
///
/// The verifier knows nothing of a value that comes from a map. So paths that pass a value through
/// one look alike to it, and it checks them once, not in every combination.
#[inline(always)]
pub fn fresh<T: Copy>(place: &T) -> T {
    // SAFETY: it is a reference.
    unsafe { core::ptr::read_volatile(place) }
}
