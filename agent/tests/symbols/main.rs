//! Names, checked against fixtures' sources and against binutils and LLVM.

mod kernel;
mod tables;
mod workshop;
