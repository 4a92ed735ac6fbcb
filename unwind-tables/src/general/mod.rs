//! The walk in user space: compact rules first, and any CFI with all registers where they fail.

mod evaluate;
mod registers;
mod walk;

pub use self::{
    registers::AllRegisters,
    walk::{Code, End, walk},
};
