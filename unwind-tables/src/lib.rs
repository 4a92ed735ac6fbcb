//! Compact unwind tables for x86_64, and the walk over them.
//!
//! Finding a frame's caller takes three registers: rip, rsp and rbp. So each row of a file's DWARF
//! call frame information (CFI) shrinks to an eight-byte [`Rule`]. [`shard::rule_at`] finds the
//! rule for an address, and [`step`] applies it. That much is `no_std`, and runs unchanged in
//! the BPF program.
//!
//! With the `std` feature, [`Cfi`] reads a file's CFI, [`Table`] turns it into shards, and
//! [`walk`] follows a whole stack, with every register where a rule is too complex.
#![cfg_attr(not(feature = "std"), no_std)]
#![forbid(unsafe_code)]

mod address;
pub mod cache;
pub mod go;
mod hash;
pub mod shard;
mod words;
mod x86_64;

pub use address::{FileAddress, Pc, ProcessAddress};
pub use hash::mix;
pub use x86_64::{
    Kind, MAX_FRAMES, PAGE_BYTES, Registers, Rule, Stop, Thread, engines, lookahead, register, step,
};

#[cfg(feature = "std")]
mod cfi;
#[cfg(feature = "std")]
pub mod elf;
#[cfg(feature = "std")]
mod error;
#[cfg(feature = "std")]
mod general;
#[cfg(feature = "std")]
mod inferred;
#[cfg(feature = "std")]
pub mod limits;
#[cfg(feature = "std")]
mod outline;
#[cfg(feature = "std")]
mod table;

#[cfg(feature = "std")]
pub use {
    cfi::{Cfi, CfiRow},
    error::Error,
    general::{AllRegisters, Code, WalkEnd, walk},
    inferred::functions,
    outline::{Outline, Outlines},
    table::{Row, Shard, Table},
};
