//! C++ names.

use std::time::Duration;

use cpp_demangle::{BorrowedSymbol, DemangleOptions, ParseOptions, Symbol, error::Error};
use rustix::time::{ClockId, clock_gettime};

use super::bounded;

const MAX_DEPTH: u32 = 192;
/// Up to this depth and length, even the worst backtracking is over in milliseconds.
const SHALLOW_DEPTH: u32 = 24;
const SHORT_BYTES: usize = 1024;
/// How much longer each trial is than the last, and the CPU time for one trial and for all.
const TRIAL_STEP_BYTES: usize = 12;
const MAX_TRIAL_TIME: Duration = Duration::from_millis(2);
const MAX_TOTAL_TIME: Duration = Duration::from_millis(50);

/// With the parameters and without the return type.
pub(super) fn demangle(name: &str) -> Option<String> {
    // The parser also takes bare types, and would turn a C function `f` into `float`.
    if !name.starts_with("_Z") {
        return None;
    }
    let shallow = (name.len() <= SHORT_BYTES).then(|| parse(name.as_bytes(), SHALLOW_DEPTH));
    let (symbol, depth) = match shallow {
        None | Some(Err(Error::TooMuchRecursion)) if is_tame(name) => {
            (parse(name.as_bytes(), MAX_DEPTH).ok()?, MAX_DEPTH)
        }
        other => (other?.ok()?, SHALLOW_DEPTH),
    };
    let text = print(&symbol, DemangleOptions::new().no_return_type())?;
    Some(with_first_parameter(name, &symbol, depth, &text).unwrap_or(text))
}

fn parse(name: &[u8], depth: u32) -> Result<BorrowedSymbol<'_>, Error> {
    Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(depth))
}

fn print(symbol: &BorrowedSymbol, options: DemangleOptions) -> Option<String> {
    bounded(|out| symbol.structured_demangle(out, &options.recursion_limit(MAX_DEPTH)))
}

/// Whether ever longer beginnings of a name all parse quickly.
///
/// The parser backtracks and cannot be interrupted. Some nestings double its work with each
/// level, so that a name of 200 bytes would take years. Trials meet that while it is still cheap.
fn is_tame(name: &str) -> bool {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let start = now();
    let mut last = start;
    (TRIAL_STEP_BYTES..name.len()).step_by(TRIAL_STEP_BYTES).all(|length| {
        let _ = parse(&name.as_bytes()[..length], MAX_DEPTH);
        let before = std::mem::replace(&mut last, now());
        last - before < MAX_TRIAL_TIME && last - start < MAX_TOTAL_TIME
    })
}

/// A constructor that is a template has no return type, but cpp_demangle drops its first parameter
/// as if it were one. This gives it a `void` to drop instead.
fn with_first_parameter(
    name: &str,
    symbol: &BorrowedSymbol,
    depth: u32,
    text: &str,
) -> Option<String> {
    let constructor = ["C1I", "C2I"].into_iter().filter_map(|mark| name.find(mark)).min()?;
    if name.len() > SHORT_BYTES || print(symbol, DemangleOptions::new())? != text {
        return None;
    }
    // The shortest beginning that is a whole name ends where the parameters start.
    let is_whole = |head: &[u8]| head.ends_with(b"EE") && parse(head, depth).is_ok();
    let end = (constructor..name.len()).find(|end| is_whole(&name.as_bytes()[..*end]))?;
    let mended = format!("{}v{}", &name[..end], &name[end..]);
    let text =
        print(&parse(mended.as_bytes(), depth).ok()?, DemangleOptions::new().no_return_type());
    // If the `void` shows, this was some other function.
    text.filter(|text| !text.contains("(void, "))
}
