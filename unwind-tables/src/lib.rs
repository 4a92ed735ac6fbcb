//! Compact unwind tables for x86_64, and the walk over them.
#![cfg_attr(not(feature = "std"), no_std)]
#![forbid(unsafe_code)]

mod address;

pub use address::{FileAddress, ProcessAddress};

#[cfg(feature = "std")]
pub mod elf;
#[cfg(feature = "std")]
mod error;

#[cfg(feature = "std")]
pub use error::Error;
