//! The hash by which the kernel and the daemon tell functions apart.

/// Mixes `word` into `hash`.
///
/// Generated names differ in a digit or two, and a class is often named like its method. With one
/// multiplication, or without the rotation, such differences cancel out.
#[inline(always)]
pub const fn mix(hash: u64, word: u64) -> u64 {
    let once = (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let twice = (once ^ once >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    twice ^ twice >> 32
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn methods_that_are_named_like_their_classes_have_keys_of_their_own() {
        for (seed, prefixes) in (0..20).zip([["me", "Ke"], ["Job", "Job"]].iter().cycle()) {
            let key = |number: u32| {
                let [method, class] = prefixes.map(|prefix| {
                    let name = format!("{prefix}{number:04}\0\0");
                    mix(seed, bytemuck::pod_read_unaligned(&name.as_bytes()[..8]))
                });
                mix(method, class)
            };
            assert_eq!(BTreeSet::from_iter((0..2000).map(key)).len(), 2000);
        }
    }
}
