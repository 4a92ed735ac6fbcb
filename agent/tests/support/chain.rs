//! A known chain of calls, to compare stacks with.

use std::{fmt, iter};

use regex::Regex;

/// User frames from the root to the leaf.
///
/// In a frame, `*` stands for any text and `|` parts alternatives. One that ends in `...` stands
/// for one or more frames, for a runtime's own, which change between its versions.
#[derive(Clone)]
pub struct Chain {
    frames: Vec<String>,
    open: bool,
}

/// Exactly these frames.
pub fn chain(frames: &[&str]) -> Chain {
    Chain { frames: Vec::new(), open: false }.then(frames)
}

/// `_start`, glibc's frames, `main`, and then these. glibc's local functions have names only where
/// its debug file is installed.
pub fn from_main(frames: &[&str]) -> Chain {
    let call_main = "__libc_start_call_main|libc.so.6+0x*";
    chain(&["_start", "__libc_start_main*", call_main, "main"]).then(frames)
}

/// The root of a glibc thread, and then these.
pub fn from_thread(frames: &[&str]) -> Chain {
    chain(&["*clone|*clone3|libc.so.6+0x*", "start_thread|libc.so.6+0x*"]).then(frames)
}

impl Chain {
    pub fn then(mut self, frames: &[&str]) -> Self {
        self.frames.extend(frames.iter().map(|frame| frame.to_string()));
        self
    }

    /// Goes on with `frame`, exactly `depth` times.
    pub fn recursing(mut self, frame: &str, depth: usize) -> Self {
        self.frames.extend(iter::repeat_n(frame.to_string(), depth));
        self
    }

    /// Also takes the stacks that go on below the last frame.
    pub fn and_below(self) -> Self {
        Self { open: true, ..self }
    }

    /// Matches user frames that are each followed by `;`.
    pub fn regex(&self) -> Regex {
        let frames = self.frames.iter().map(|frame| {
            let (names, repeat) = frame.strip_suffix("...").map_or((&**frame, ""), |it| (it, "+"));
            let names = regex::escape(names).replace(r"\*", "[^;]*").replace(r"\|", "|");
            format!("(?:(?:{names});){repeat}")
        });
        let end = if self.open { "" } else { "$" };
        Regex::new(&format!("^{}{end}", frames.collect::<String>())).unwrap()
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.frames.join(";"), if self.open { ";..." } else { "" })
    }
}
