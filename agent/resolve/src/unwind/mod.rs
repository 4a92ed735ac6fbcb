//! From the kernel's walk to places in files.

mod frames;
mod lookaheads;
mod rows;
mod unwinder;
mod views;

pub(crate) use self::{
    frames::{Located, Place, UserFrames},
    lookaheads::Lookaheads,
    rows::RowCache,
    unwinder::{Unwinder, check_mappings},
    views::chained_views,
};
