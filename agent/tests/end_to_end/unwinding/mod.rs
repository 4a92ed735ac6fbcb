//! Each odd kind of frame, file and root gives the chain in its source.

mod files;
mod frames;
mod no_cfi;
mod roots;
mod stubs;

use crate::support::{Chain, Fixture, Recorded, chain, from_main, record};

/// `driver.c` around the function `name` of `source`.
fn subject(source: &str, name: &str) -> Fixture {
    Fixture::new("unwinding/driver.c")
        .flags(&[&format!("unwinding/{source}"), &format!("-DSUBJECT={name}")])
}

/// Records for a second, with the time going to `leaf`, which the subject calls.
#[track_caller]
fn calling(program: Fixture) -> Recorded {
    record(&[&program.build(), "call", "1000"])
}

/// The time for a kind whose first samples, taken before its tables are in the kernel, would be too
/// large a share of one second. Either the table is slow to build, as musl's is, or the stack is
/// one that a copy cannot hold.
const LONG: &str = "4000";

/// The same as [`calling`], for [`LONG`].
#[track_caller]
fn calling_long(program: Fixture) -> Recorded {
    record(&[&program.build(), "call", LONG])
}

/// Records for a second, with the time going to the subject itself.
#[track_caller]
fn on_top(program: Fixture) -> Recorded {
    record(&[&program.build(), "top", "1000"])
}

/// The driver's frames, and then these.
fn driven(frames: &[&str]) -> Chain {
    from_main(&["outer"]).then(frames)
}

/// A function of musl's own, which has a name only in a static program.
const IN_MUSL: &str = "libc.so+0x*|ld-musl-x86_64.so.1+0x*";

/// The same in a musl program, whose start-up functions end in jumps.
fn driven_by_musl(frames: &[&str]) -> Chain {
    chain(&["_start", &format!("libc_start_main_stage2|{IN_MUSL}"), "main", "outer"]).then(frames)
}

/// The mark for `reason`, and then these frames only.
fn incomplete(reason: &str, frames: &[&str]) -> Chain {
    chain(&[&format!("[incomplete: {reason}]")]).then(frames)
}

impl Recorded {
    /// At least 99% have `chain`, and at least 90% were walked in the kernel.
    #[track_caller]
    fn assert_hot(&self, chain: &Chain) {
        self.assert_chain(chain);
        self.assert_in_kernel();
    }

    #[track_caller]
    fn assert_in_kernel(&self) {
        assert!(self.share(self.counter("walked_in_kernel")) >= 0.9, "too many deferred: {self}");
    }

    /// At least 99% have `chain`, and as many were deferred.
    #[track_caller]
    fn assert_deferred(&self, chain: &Chain) {
        self.assert_chain(chain);
        assert!(self.share(self.counter("walked_deferred")) >= 0.99, "too few deferred: {self}");
    }

    /// At least `share` have `kind`, and with those that have one of `others` they are 99%. A task
    /// that is ending or changing its program rightly has no user frames.
    #[track_caller]
    fn assert_among(&self, kind: &Chain, share: f64, others: &[Chain]) {
        let allowed: Vec<_> = others.iter().chain([kind]).map(Chain::regex).collect();
        let right = self.count_where(|line| {
            let is_leaving = |frame: &String| frame == "do_exit" || frame.contains("execve");
            let stack = line.user.join(";") + ";";
            allowed.iter().any(|chain| chain.is_match(&stack))
                || (line.user.is_empty() && line.kernel.iter().any(is_leaving))
        });
        assert!(self.share(right) >= 0.99, "only {right} have a chain of the source\n{self}");
        assert!(self.share_with(kind) >= share, "under {share} have {kind}\n{self}");
    }
}
